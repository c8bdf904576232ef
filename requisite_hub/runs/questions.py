"""What a run can wait for a person to say."""

import secrets
from dataclasses import dataclass, field
from typing import Literal

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.core.context import Approval, Verdict
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import HubError

HELD = "held-"
NO: Json = {"action": "decline"}
_SHOWN = 2000
_NO_FIELDS: Json = {"type": "object", "properties": {}}
_REST_OF_RUN = {"type": "boolean", "title": "Also for the rest of this run", "default": False}


class RunError(HubError):
    """A run cannot be found, answered or continued."""


@dataclass(frozen=True)
class Question:
    """Every kind is a form, and its answer is an MCP elicitation result."""

    kind: Literal["approval", "question", "outcome_unknown", "changed", "blocked"]
    name: str
    """The tool or step that it is about."""
    message: str
    schema: Json = field(default_factory=lambda: _NO_FIELDS)
    arguments: Json | None = None

    @classmethod
    def of_approval(cls, approval: Approval) -> "Question":
        message = f"Allow a call to {approval.tool} with these arguments?\n{to_text(approval.arguments)}"
        schema = {"type": "object", "properties": {"rest_of_run": _REST_OF_RUN}}
        return cls("approval", approval.tool, message, schema, approval.arguments)

    @classmethod
    def of_unknown_outcome(cls, name: str, given: object) -> "Question":
        message = f"The step {name} was started and its outcome is unknown. Check whether it took effect."
        if given:  # Several calls to one tool may be in doubt at once.
            message += f"\nIt was given: {to_text(given)[:_SHOWN]}"
        choice = {"type": "string", "title": "Run it again, or go on without it?", "enum": ["retry", "skip"]}
        return cls(
            "outcome_unknown", name, message, {"type": "object", "properties": {"then": choice}, "required": ["then"]}
        )

    @classmethod
    def of_change(cls, name: str, definition: str) -> "Question":
        message = (
            f"'{name}' has changed since this run began. Put the old definition back and the run goes on by itself. "
            "Or approve, to go on under the new one from the finished steps, or deny, to cancel the run."
        )
        return cls("changed", name, message, arguments={"definition": definition})

    @classmethod
    def of_lack(cls, name: str, lack: str) -> "Question":
        return cls("blocked", name, f"'{name}' cannot go on. {lack}\nMend that and approve, or deny to let it fail.")

    @property
    def form(self) -> Json:
        return {"mode": "form", "message": self.message, "requestedSchema": self.schema}

    def checked(self, answer: Json) -> Json:
        """The answer as it is stored. Raises `RunError` if it does not fit the form."""
        if answer.get("action") == "decline":
            return NO
        content = answer.get("content") or {}
        if answer.get("action") != "accept" or not isinstance(content, dict):
            raise RunError("An answer must accept, with an object as its content, or decline.")
        if faults := Checker(self.schema).faults(content):
            fields = ", ".join(self.schema.get("properties") or ()) or "none"
            raise RunError(f"The answer does not fit the form: {'; '.join(faults)}. Its fields are: {fields}.")
        return yes(content)


def held_id() -> str:
    """For a question that no replay asks again, such as one whose asker must stay in memory. It lasts a segment."""
    return f"{HELD}{secrets.token_hex(8)}"


def is_held(id: str) -> bool:
    return id.startswith(HELD)


def yes(content: Json) -> Json:
    return {"action": "accept", "content": content}


def content_of(answer: Json) -> Json | None:
    """None for a no."""
    return answer["content"] if answer["action"] == "accept" else None


def verdict_of(answer: Json) -> Verdict:
    content = content_of(answer)
    return "run" if content and content.get("rest_of_run") is True else content is not None


def answer_of(verdict: object) -> Json:
    return yes({"rest_of_run": verdict == "run"}) if verdict is True or verdict == "run" else NO


def question_of(waiting: Json) -> Question:
    return Question(**{key: value for key, value in waiting.items() if key != "id"})
