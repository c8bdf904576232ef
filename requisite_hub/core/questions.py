"""What a run can wait for a person to say."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.core.context import APPROVAL_KEY, REST_OF_RUN, Approval, Decision, Host
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import HubError

NO: Json = {"action": "decline"}
_SHOWN = 2000
_NO_FIELDS: Json = {"type": "object", "properties": {}}
_YES_OR_NO: Json = {"type": "object", "properties": {"approve": {"type": "boolean"}}, "required": ["approve"]}


class RunError(HubError):
    """A run cannot be found, answered or continued."""


def yes(content: Json) -> Json:
    """Returns the reply that accepts a form with this content."""
    return {"action": "accept", "content": content}


class StandInHost(Host, ABC):
    """Takes the forms that a host would be shown to someone who only fills in their fields."""

    capabilities = {"elicitation": {"form": {}}}  # noqa: RUF012

    @abstractmethod
    async def fill_in(self, message: str, schema: Json) -> Json:
        """Returns an elicitation result."""

    async def ask(self, method: str, params: Json | None) -> Json:
        form = params or {}
        message = str(form.get("message", ""))
        if APPROVAL_KEY not in (form.get("_meta") or {}):
            schema = form.get("requestedSchema")
            return await self.fill_in(message, schema if isinstance(schema, dict) else {"type": "object"})
        # Another hub's approval has no field for a no, so a false in its form would be a yes.
        answer = await self.fill_in(message, _YES_OR_NO)
        if answer["action"] != "accept":
            return answer
        return yes({}) if answer["content"].get("approve") is True else NO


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
    """What the source would get, for a call that waits for approval."""
    id: str = field(default="", compare=False)
    """Tells the open questions of one run apart."""
    source: str | None = None
    """Who would get the call that waits for approval."""
    approved_by: str | None = None
    """The profile whose callers may answer, if the one who asked may not."""
    key: str | None = field(default=None, repr=False)
    """A fingerprint of all that a yes to an approval covers."""

    @classmethod
    def of_approval(cls, approval: Approval) -> "Question":
        """Asks whether a call may be made."""
        return cls(
            "approval",
            approval.tool,
            approval.message,
            {"type": "object", "properties": {"rest_of_run": REST_OF_RUN}},
            approval.sent,
            source=approval.source,
            approved_by=approval.approved_by,
            key=approval.key,
        )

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
        form = {"mode": "form", "message": self.message, "requestedSchema": self.schema}
        return {**form, "_meta": {APPROVAL_KEY: self.key or self.id}} if self.kind == "approval" else form

    def to_json(self) -> Json:
        """Returns the question as it is stored, which is without its id."""
        return {key: value for key, value in vars(self).items() if key != "id"}

    def reply(self, answer: object) -> Json:
        """Turns what was given to `resume` into a checked MCP elicitation result."""
        if answer is None:
            return NO
        if isinstance(answer, Decision):
            if not answer:
                return self.checked({**NO, "reason": answer.reason})
            answer = "run" if answer.rest_of_run else True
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
            reason = answer.get("reason")
            return {**NO, "reason": reason} if reason and isinstance(reason, str) else NO
        content = {} if answer.get("content") is None else answer["content"]
        if answer.get("action") != "accept" or not isinstance(content, dict):
            raise RunError("An answer must accept, with an object as its content, or decline.")
        faults = Checker({"additionalProperties": False, **self.schema}).faults(content)
        for name in self.schema.get("required") or ():
            if isinstance(content.get(name), str) and not content[name].strip():
                faults = [*faults, f"'{name}' is required, and is blank"]
        if faults and self.kind == "approval":
            raise RunError(
                "An approval is a yes or a no to the call as it is shown, and its only field is rest_of_run. "
                "To change the call, deny it and give a reason."
            )
        if faults:
            fields = ", ".join(self.schema.get("properties") or ()) or "none"
            raise RunError(f"The answer does not fit the form: {'; '.join(faults)}. Its fields are: {fields}.")
        return yes(content)
