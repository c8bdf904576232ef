"""What a run can wait for a person to say."""

from dataclasses import dataclass, field
from typing import Literal

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.core.context import Approval
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import HubError

NO: Json = {"action": "decline"}
_SHOWN = 2000
_NO_FIELDS: Json = {"type": "object", "properties": {}}
_REST_OF_RUN = {"type": "boolean", "title": "Also for the rest of this run", "default": False}


class RunError(HubError):
    """A run cannot be found, answered or continued."""


def yes(content: Json) -> Json:
    """Returns the reply that accepts a form with this content."""
    return {"action": "accept", "content": content}


@dataclass(frozen=True)
class Question:
    """Something that a run waits for a person to answer. Every kind is a form."""

    kind: Literal["approval", "question", "outcome_unknown", "changed", "blocked"]
    """Why the run waits."""
    name: str
    """The tool or step that the question is about."""
    message: str
    """The words to show."""
    schema: Json = field(default_factory=lambda: _NO_FIELDS)
    """The form to fill in, as JSON Schema."""
    arguments: Json | None = None
    """The arguments of the call that waits for approval."""
    id: str = field(default="", compare=False)
    """Tells the open questions of one run apart."""

    @classmethod
    def of_approval(cls, approval: Approval) -> "Question":
        """Asks whether a call may be made."""
        message = f"Allow a call to {approval.tool} with these arguments?\n{to_text(approval.arguments)}"
        schema = {"type": "object", "properties": {"rest_of_run": _REST_OF_RUN}}
        return cls("approval", approval.tool, message, schema, approval.arguments)

    @classmethod
    def of_unknown_outcome(cls, name: str, given: object) -> "Question":
        """Asks whether to repeat a step that may have taken effect."""
        message = f"The step {name} was started and its outcome is unknown. Check whether it took effect."
        if given:  # Several calls to one tool may be in doubt at once.
            message += f"\nIt was given: {to_text(given)[:_SHOWN]}"
        choice = {"type": "string", "title": "Run it again, or go on without it?", "enum": ["retry", "skip"]}
        return cls(
            "outcome_unknown", name, message, {"type": "object", "properties": {"then": choice}, "required": ["then"]}
        )

    @classmethod
    def of_change(cls, name: str, definition: str) -> "Question":
        """Asks whether a run may go on under a changed definition."""
        message = (
            f"'{name}' has changed since this run began. Put the old definition back and the run goes on by itself. "
            "Or approve, to go on under the new one from the finished steps, or deny, to cancel the run."
        )
        return cls("changed", name, message, arguments={"definition": definition})

    @classmethod
    def of_lack(cls, name: str, lack: str) -> "Question":
        """Asks a person to mend what a run lacks."""
        return cls("blocked", name, f"'{name}' cannot go on. {lack}\nMend that and approve, or deny to let it fail.")

    @property
    def form(self) -> Json:
        """The question as the parameters of an MCP elicitation."""
        return {"mode": "form", "message": self.message, "requestedSchema": self.schema}

    def to_json(self) -> Json:
        """Returns the question as it is stored, which is without its id."""
        return {key: value for key, value in vars(self).items() if key != "id"}

    def reply(self, answer: object) -> Json:
        """Turns what was given to `resume` into a checked MCP elicitation result."""
        if answer is None:
            return NO
        if isinstance(answer, dict):
            return self.checked(yes(answer))
        if self.kind == "question":
            fields = list(self.schema.get("properties") or ())
            if len(fields) == 1:
                return self.checked(yes({fields[0]: answer}))
            if fields or not isinstance(answer, bool):
                raise RunError(f"Answer with a dictionary of the form's fields: {', '.join(fields) or 'none'}.")
        if answer is False:
            return NO
        if answer is True:
            return yes({"then": "retry"} if self.kind == "outcome_unknown" else {})
        if answer == "run" and self.kind == "approval":
            return yes({"rest_of_run": True})
        raise RunError(f"{answer!r:.80} is neither a yes nor a no. Answer with True or False.")

    def checked(self, answer: Json) -> Json:
        """Returns an elicitation result as it is stored. Raises `RunError` if it does not fit the form."""
        if answer.get("action") == "decline":
            return NO
        content = answer.get("content") or {}
        if answer.get("action") != "accept" or not isinstance(content, dict):
            raise RunError("An answer must accept, with an object as its content, or decline.")
        if faults := Checker({"additionalProperties": False, **self.schema}).faults(content):
            fields = ", ".join(self.schema.get("properties") or ()) or "none"
            raise RunError(f"The answer does not fit the form: {'; '.join(faults)}. Its fields are: {fields}.")
        return yes(content)
