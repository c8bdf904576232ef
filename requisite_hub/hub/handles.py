"""What Python code holds of a hub. Handles name things, so they stay valid across failover and reload."""

from collections.abc import Coroutine, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import LOCAL, CallContext, Caller, Scope
from requisite_hub.core.home import ENCLOSING, Inside, inherited
from requisite_hub.core.requisite_spellings import checked_names
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Binding, Runnable, ToolHandle
from requisite_hub.core.schemas import as_json
from requisite_hub.core.tools import Tool
from requisite_hub.errors import CapabilityError, ConfigError, HubError, did_you_mean
from requisite_hub.hub.engine import HubEngine

if TYPE_CHECKING:
    from requisite_hub.agents.agent import Agent
    from requisite_hub.models.templates import PromptRegistry
    from requisite_hub.runs.handle import RunsHandle
    from requisite_hub.upstream.external import ExternalServer
    from requisite_hub.workflows.flow import Flow

R = TypeVar("R")
CONNECTED = "hub"
"""The name of the server that `Hub.connect` adds."""


def acting(binding: Binding) -> CallContext:
    """Returns the context of the code in progress on this hub. A call on another hub is none of this one's."""
    own = binding.context()
    outer = ENCLOSING.get()
    if outer is None or outer.home is own.home:
        return inherited(own, binding.runner, named=binding.named)
    return own


class Tools(ToolHandle):
    """A handle on the tools of some capabilities, or of the whole namespace, as `hub.requires` returns it."""

    def __init__(self, engine: HubEngine, binding: Binding, capabilities: tuple[str, ...] | None) -> None:
        self._engine = engine
        self.binding = binding
        self.capabilities = capabilities or ("*",)
        self._scope = None if capabilities is None else Scope(capabilities)

    def context(self) -> CallContext:
        context = acting(self.binding)
        context.scope = self._scope
        return context

    def call(self, name: str, arguments: Json | None = None, /, **keywords: Any) -> Result:
        """Calls a tool. Its failure is a result with `is_error`, and an unknown name raises `CapabilityError`."""
        return portal.run(self._call(name, arguments, keywords))

    async def acall(self, name: str, arguments: Json | None = None, /, **keywords: Any) -> Result:
        """Does what `call` does, in async code."""
        return await portal.hop(self._call(name, arguments, keywords))

    def _call(self, name: str, arguments: Json | None, keywords: Json) -> Coroutine[Any, Any, Result]:
        if not isinstance(arguments, Mapping | None):
            raise HubError(f"Give the arguments of {name} by keyword, or as one dictionary.")
        try:
            given = as_json({**arguments, **keywords} if arguments else keywords)
        except (ValueError, RecursionError) as error:
            raise HubError(f"The arguments of {name} must be JSON values, models or dataclasses: {error}") from error
        return self.binding.runner.client.call(name, given, self.context())

    @property
    def definitions(self) -> list[Json]:
        """The MCP tool definitions, as they stand."""
        return list(portal.apply(lambda: self._engine.guard.view(self.context()).definitions))

    @property
    def names(self) -> list[str]:
        """The tools' names, as they stand."""
        return [definition["name"] for definition in self.definitions]

    def to_openai(self) -> list[Json]:
        """Returns the definitions in the format of OpenAI's function tools."""
        from requisite_hub.agents.interop import to_openai

        return to_openai(self.definitions)

    def to_langchain(self) -> list[Any]:
        """Returns LangChain tools that call through this hub."""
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
        self._handle = handle
        self.definition = definition

    async def call(self, arguments: Json, context: CallContext) -> Result:
        with Inside(context, self):
            there = self._handle.context()
        there.host = context.host
        there.progress = context.progress
        there.pauses = context.pauses
        there.depth = context.depth
        return await self._handle.binding.runner.client.call(self.name, arguments, there)


class Runnables(Mapping[str, R]):
    """A hub's agents or workflows by name, each bound to the caller."""

    def __init__(self, kind: str, engine: HubEngine, binding: Binding, *, remote: bool) -> None:
        self._kind = kind
        self._engine = engine
        self._binding = binding
        self._remote = remote

    def _here(self) -> dict[str, Runnable]:
        engine = self._engine
        context = acting(self._binding)
        found = engine.runner.runnables(self._kind)
        if self._remote:
            return self._there(context) | found
        if context.profile.name is None and context.profile.allow is None:
            return found
        shown = portal.apply(lambda: engine.guard.view(context).entries)
        return {name: runnable for name, runnable in found.items() if name in shown}

    def _there(self, context: CallContext) -> dict[str, Runnable]:
        from requisite_hub.hub.remote import RemoteRunnable, stands_for

        def server() -> "ExternalServer":
            return cast("ExternalServer", self._engine.pool.servers[CONNECTED])

        tools = portal.run(self._engine.runner.client.tools(context))
        return {
            tool["name"]: RemoteRunnable(self._kind, tool, self._binding, server)
            for tool in tools
            if stands_for(tool, self._kind)
        }

    def __getitem__(self, name: str) -> R:
        found = self._here()
        if name not in found:
            raise _NoSuch(f"There is no {self._kind} '{name}'.{did_you_mean(name, found)}")
        return cast(R, found[name].bound(self._binding))

    def __iter__(self) -> Iterator[str]:
        return iter(self._here())

    def __len__(self) -> int:
        return len(self._here())


class _NoSuch(CapabilityError, KeyError):
    __str__ = CapabilityError.__str__


class CallerView:
    """A hub as one caller sees it."""

    def __init__(self, engine: HubEngine, caller: Caller | None, *, remote: bool = False) -> None:
        """Without a `caller`, it is the hub's own user's, or inside a call that call's caller's."""
        self._engine = engine
        self._remote = remote
        self._caller = caller or LOCAL
        self.binding = Binding(engine.runner, self._own_context, named=caller is not None)
        self.agents: Mapping[str, Agent] = Runnables("agent", engine, self.binding, remote=remote)
        """The agents that this caller may run, by name."""
        self.workflows: Mapping[str, Flow] = Runnables("workflow", engine, self.binding, remote=remote)
        """The workflows that this caller may run, by name."""

    def _own_context(self) -> CallContext:
        context = self._engine.callers.context(self._caller)
        context.home = self._engine.shared.home
        return context

    def _viewer(self) -> CallContext:
        """Returns who is looking, with their present rights, and without the run or host of a call around them."""
        context = acting(self.binding)
        self._engine.callers.renew(context)
        return CallContext(context.caller, context.profile, rules=context.rules)

    @property
    def caller(self) -> Caller:
        """Whom all calls and runs through this are made as."""
        return acting(self.binding).caller

    @property
    def templates(self) -> "PromptRegistry":
        """The prompt templates of the config and of `add` that this caller's profile allows, by name."""
        return portal.apply(lambda: self._engine.templates.registry(self._viewer().profile.permits))

    @property
    def runs(self) -> "RunsHandle":
        """This caller's runs."""
        from requisite_hub.runs.handle import RunsHandle

        return RunsHandle(self._engine.runner.runs, Binding(self._engine.runner, self._viewer))

    async def arequires(self, *capabilities: str) -> Tools:
        """Does what `requires` does, in async code."""
        tools = Tools(self._engine, self.binding, checked_names(capabilities) or None)

        async def check() -> None:
            await self._engine.runner.client.tools(tools.context())
            await self._engine.guard.require(tools.context(), working=True)

        await portal.hop(check())
        return tools

    def requires(self, *capabilities: str) -> Tools:
        """Returns the tools of these capabilities, or of all if none is named. `CapabilityError` says why not."""
        return portal.run(self.arequires(*capabilities))

    def erase(self, *, conversations: Iterable[str] = ()) -> int:
        """Removes all of this caller's conversations, runs, checkpoints, memories and sign-ins. The audit log stays.

        A conversation that an earlier version stored does not say whose it is. Give the ids of any such as
        `conversations`. It returns how many are left in the stores, of any caller, so 0 means that none was missed.
        """
        return portal.run(self.aerase(conversations=conversations))

    async def aerase(self, *, conversations: Iterable[str] = ()) -> int:
        """Does what `erase` does, in async code."""
        from requisite_hub.hub.erasing import erase

        if self._remote:
            raise ConfigError("This user's data is kept by the hub that you are connected to. Erase it there.")
        sessions = [conversations] if isinstance(conversations, str) else list(conversations)
        return await portal.hop(erase(self._engine, self.caller, self.runs, sessions))

    async def _settled(self, seconds: float) -> CallContext:
        context = self._viewer()
        await self._engine.start()
        for server in list(self._engine.pool.servers.values()):
            await server.settled(context, seconds)
        return context

    async def astatus(self, wait: float = 0) -> Json:
        """Does what `status` does, in async code."""

        async def report() -> Json:
            return await self._engine.status.report(await self._settled(wait))

        return await portal.hop(report())

    def status(self, wait: float = 0) -> Json:
        """Says what is down, and why. Servers on their first start get until it is `wait` seconds old."""
        return portal.run(self.astatus(wait))

    async def aexplain(self, name: str, wait: float = 3) -> Json:
        """Does what `explain` does, in async code."""

        async def explain() -> Json:
            return await self._engine.status.explain(name, await self._settled(wait))

        return await portal.hop(explain())

    def explain(self, name: str, wait: float = 3) -> Json:
        """Says who would answer a call to a tool or capability now, and why not the others."""
        return portal.run(self.aexplain(name, wait))
