"""What a tool may know about its call."""

from requisite_hub.core import portal
from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext, Caller

_ONE_ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}


class ToolContext:
    """A tool gets this through a parameter of this type, which the schema leaves out."""

    def __init__(self, context: CallContext) -> None:
        self._context = context

    @property
    def caller(self) -> Caller:
        return self._context.caller

    @property
    def call_id(self) -> str | None:
        """The model's id for this call, inside an agent."""
        return self._context.call_id

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        if report := self._context.progress:
            portal.loop().call_soon_threadsafe(report, done, total, message)

    async def aask(self, message: str, schema: Json | None = None) -> Json | None:
        """Ask the user to fill in a form, by default one field called `answer`. None means that they declined."""
        form = {"mode": "form", "message": message, "requestedSchema": schema or _ONE_ANSWER}
        answer = await portal.hop(self._context.ask("elicitation/create", form))
        return answer.get("content") or {} if answer.get("action") == "accept" else None

    def ask(self, message: str, schema: Json | None = None) -> Json | None:
        return portal.run(self.aask(message, schema))
