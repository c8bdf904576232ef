"""What Python code holds of a hub. Handles name things, so they stay valid across failover and reload."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Caller, Scope
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Binding, Run, Runnable, Runner, RunResult, ToolHandle
from requisite_hub.core.tools import Tool
from requisite_hub.errors import CapabilityError, HubError, did_you_mean

if TYPE_CHECKING:
    from requisite_hub.hub.engine import HubEngine
    from requisite_hub.runs.handle import RunsHandle

_PLAIN = (str, int, bool, type(None))


class Tools(ToolHandle):
    """The tools of some capabilities, or of the whole namespace."""

    def __init__(self, engine: "HubEngine", binding: Binding, capabilities: tuple[str, ...] | None) -> None:
        self._engine, self.binding, self.capabilities = engine, binding, capabilities or ("*",)
        self._scope = None if capabilities is None else Scope(capabilities)

    def context(self) -> CallContext:
        context = self.binding.context()
        context.scope = self._scope
        return context

    async def acall(self, name: str, arguments: Json | None = None, /, **keywords: Any) -> Result:
        """A tool's failure is a result with `is_error`. An unknown name raises `CapabilityError`."""
        given = {**(arguments or {}), **keywords}
        try:
            plain = {key: value if type(value) in _PLAIN else to_jsonable_python(value) for key, value in given.items()}
        except ValueError as error:
            raise HubError(f"The arguments of {name} must be JSON values, models or dataclasses: {error}") from error
        return await portal.hop(self.binding.runner.client.call(name, plain, self.context()))

    def call(self, name: str, arguments: Json | None = None, /, **keywords: Any) -> Result:
        return portal.run(self.acall(name, arguments, **keywords))

    @property
    def definitions(self) -> list[Json]:
        """The MCP tool definitions, as they stand."""
        return list(portal.apply(lambda: self._engine.guard.view(self.context()).definitions))

    @property
    def names(self) -> list[str]:
        return [definition["name"] for definition in self.definitions]

    def to_openai(self) -> list[Json]:
        """The definitions in the format of OpenAI's function tools."""
        from requisite_hub.agents.interop import to_openai

        return to_openai(self.definitions)

    def to_langchain(self) -> list[Any]:
        """LangChain tools that call through this hub."""
        from requisite_hub.agents.interop import to_langchain

        return to_langchain(self.definitions, self.acall)

    def __iter__(self) -> Iterator[Tool]:
        return (_ThroughHub(self, definition) for definition in self.definitions)

    def __len__(self) -> int:
        return len(self.definitions)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __repr__(self) -> str:
        return f"Tools({', '.join(self.names)})"


class _ThroughHub(Tool):
    def __init__(self, handle: Tools, definition: Json) -> None:
        self._handle, self.definition = handle, definition

    async def call(self, arguments: Json, context: CallContext) -> Result:
        there = self._handle.context()
        there.host, there.progress, there.pauses, there.depth = (
            context.host,
            context.progress,
            context.pauses,
            context.depth,
        )
        return await self._handle.binding.runner.client.call(self.name, arguments, there)


class Runnables(Mapping[str, Any]):
    """A hub's agents or workflows by name."""

    def __init__(self, kind: str, engine: "HubEngine", binding: Binding, *, remote: bool) -> None:
        self._kind, self._engine, self._binding, self._remote = kind, engine, binding, remote

    def _here(self) -> dict[str, Runnable]:
        engine, context = self._engine, self._binding.context()
        found = engine.runner.runnables(self._kind)
        if self._remote:
            tools = portal.run(engine.runner.client.tools(context))
            takes_prompt = [tool for tool in tools if "conversation" in tool["inputSchema"].get("properties", ())]
            return {tool["name"]: _Remote(self._kind, tool) for tool in takes_prompt} | found
        if context.profile.name is None and context.profile.allow is None:
            return found
        shown = portal.apply(lambda: engine.guard.view(context).entries)
        return {name: runnable for name, runnable in found.items() if name in shown}

    def __getitem__(self, name: str) -> Any:
        found = self._here()
        if name not in found:
            raise _NoSuch(f"There is no {self._kind} '{name}'.{did_you_mean(name, found)}")
        return found[name].bound(self._binding)

    def __iter__(self) -> Iterator[str]:
        return iter(self._here())

    def __len__(self) -> int:
        return len(self._here())


class _NoSuch(CapabilityError, KeyError):
    __str__ = CapabilityError.__str__


class _Remote(Runnable):
    """An agent or workflow of the hub that this one is connected to."""

    def __init__(self, kind: str, definition: Json) -> None:
        self.kind, self.name, self.description = kind, definition["name"], definition.get("description", "")
        self._scope = Scope((self.name,))

    def scope(self, runner: Runner) -> Scope:
        return self._scope

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        arguments = {"prompt": prompt} | ({"conversation": options["session_id"]} if options.get("session_id") else {})

        async def call() -> Json:
            # Its own hub asks for whatever approvals the run needs.
            client, context = run.runner.client, run.context.but(needs_approval=False, scope=None)
            result = await client.call(self.name, arguments, context)
            while isinstance(handle := result.structured, dict) and handle.keys() == {"run_id", "status"}:
                if handle["status"] not in ("running", "waiting") or result.is_error:
                    break
                result = await client.call("hub_run", {"run_id": handle["run_id"]}, context)
            return result.to_dict()

        return RunResult(Result(await run.step("tool", self.name, call, repeatable=False)).raise_for_error().text)


class CallerView:
    """A hub as one caller sees it."""

    def __init__(self, engine: "HubEngine", caller: Caller, *, remote: bool = False) -> None:
        self._engine, self._remote, self.caller = engine, remote, caller
        self.binding = Binding(engine.runner, lambda: engine.callers.context(caller))
        self.agents = Runnables("agent", engine, self.binding, remote=remote)
        self.workflows = Runnables("workflow", engine, self.binding, remote=remote)

    @property
    def runs(self) -> "RunsHandle":
        """This caller's runs."""
        from requisite_hub.runs.handle import RunsHandle

        return RunsHandle(self._engine.runner.runs, self.binding)

    async def arequires(self, *capabilities: str) -> Tools:
        """The tools of these capabilities, or with none named, of all. `CapabilityError` says what is missing."""
        tools = Tools(self._engine, self.binding, capabilities or None)

        async def check() -> None:
            await self._engine.runner.client.tools(tools.context())
            await self._engine.guard.require(tools.context(), working=True)

        await portal.hop(check())
        return tools

    def requires(self, *capabilities: str) -> Tools:
        return portal.run(self.arequires(*capabilities))

    async def _settled(self, seconds: float) -> CallContext:
        await self._engine.start()
        context = self.binding.context()
        for server in list(self._engine.pool.servers.values()):
            await server.settled(context, seconds)
        return context

    async def astatus(self, wait: float = 0) -> Json:
        """What is down, and why. Servers on their first start get until it is `wait` seconds old."""

        async def report() -> Json:
            return await self._engine.status.report(await self._settled(wait))

        return await portal.hop(report())

    def status(self, wait: float = 0) -> Json:
        return portal.run(self.astatus(wait))

    async def aexplain(self, name: str, wait: float = 3) -> Json:
        """Who would answer a call to a tool or capability now, and why not the others."""

        async def explain() -> Json:
            return await self._engine.status.explain(name, await self._settled(wait))

        return await portal.hop(explain())

    def explain(self, name: str, wait: float = 3) -> Json:
        return portal.run(self.aexplain(name, wait))
