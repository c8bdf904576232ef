"""The agents of the config, and the hooks that every call passes."""

from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.shared import Shared
from requisite_hub.config.loading import Config
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Permission, Toolset
from requisite_hub.errors import did_you_mean
from requisite_hub.hub.part import Part

if TYPE_CHECKING:
    from requisite_hub.hub.engine import Engine
    from requisite_hub.store.conversations import Conversations


class Agents(Part):
    def __init__(self, engine: "Engine") -> None:
        super().__init__(engine)
        self._hooks: list[Any] = []
        self._stores: dict[str, Conversations] = {}

    def wrap(self, toolset: Toolset) -> Toolset:
        return _Hooked(toolset, self._hooks, self.engine)  # type: ignore[return-value]

    def configure(self, config: Config) -> None:
        agents: dict[str, Runnable] = {}
        for name, settings in config.settings.agents.items():
            from requisite_hub.agents.agent import Agent

            if settings.policy is not None and settings.policy not in config.settings.profiles:
                hint = did_you_mean(settings.policy, config.settings.profiles) or " Declare it under profiles."
                raise config.error(("agents", name, "policy"), f"there is no profile '{settings.policy}'.{hint}")
            options = settings.model_dump()
            if settings.model and len(settings.model) == 1:
                options["model"] = settings.model[0]
            agents[name] = Agent(name, **options)
        shared = self.engine.service(Shared)
        shared.hooks, shared.stores = self._hooks, self._stores
        self.engine.runner.register("agents", agents)

    def adopt(self, thing: object) -> bool:
        from requisite_hub.agents.hooks import Hooks
        from requisite_hub.agents.toolbox import RunnableAsTool

        if isinstance(thing, RunnableAsTool):
            thing.settle(self.engine.runner)
        if isinstance(thing, Hooks) and thing not in self._hooks:
            self._hooks.append(thing)
        return isinstance(thing, Hooks)

    async def stop(self) -> None:
        for store in self._stores.values():
            await store.close()


class _Hooked:
    """Being on the one path, tool hooks also see the calls of nested runs, and those behind `hub_call`."""

    def __init__(self, inner: Toolset, hooks: list[Any], engine: "Engine") -> None:
        self._inner, self._hooks, self._engine = inner, hooks, engine

    def tools(self, context: CallContext) -> Awaitable[Sequence[Json]]:
        return self._inner.tools(context)

    def call(self, name: str, arguments: Json, context: CallContext) -> Awaitable[Result]:
        # Not async, so that a call without hooks pays for no further coroutine.
        if self._hooks or (context.run and context.run.hooks):
            return self._call(name, arguments, context)
        return self._inner.call(name, arguments, context)

    async def _call(self, name: str, arguments: Json, context: CallContext) -> Result:
        from requisite_hub.agents.hooks import ToolUse, around_call
        from requisite_hub.tools.context import ToolContext

        guard = self._engine.guard
        entry = guard.view(context).entries.get(name) or await guard.entry(name, context)
        use = ToolUse(name, arguments, entry.permission if entry else Permission.MUTATING, ToolContext(context))
        # The hub's come last, so that no agent's hook can change arguments after they have passed them.
        hooks = (*(context.run.hooks if context.run else ()), *self._hooks)
        return await around_call(hooks, use, context, self._inner.call)
