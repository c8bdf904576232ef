"""An agent or workflow, given where a tool is taken."""

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Runnable, Runner
from requisite_hub.core.tools import Tool


class RunnableAsTool(Tool):
    """An agent or workflow as a tool. One that belongs to no hub runs on the hub of whoever has the tool."""

    def __init__(self, runnable: Runnable) -> None:
        self.runnable = runnable
        self._settled: Tool | None = None

    def on(self, runner: Runner) -> Tool:
        return (self.runnable.binding.runner if self.runnable.binding else runner).as_tool(self.runnable)

    def settle(self, runner: Runner) -> None:
        """It is being published on this hub."""
        self._settled = self.on(runner)

    @property
    def _alone(self) -> Tool:
        self._settled = self._settled or self.on((self.runnable.binding or self.runnable.default_binding()).runner)
        return self._settled

    @property
    def name(self) -> str:
        return self.runnable.name

    @property
    def definition(self) -> Json:  # type: ignore[override]
        return self._alone.definition

    @property
    def timeout(self) -> float | None:  # type: ignore[override]
        return self._alone.timeout

    @property
    def scope(self) -> Scope | None:
        return self._alone.scope

    async def call(self, arguments: Json, context: CallContext) -> Result:
        return await self._alone.call(arguments, context)
