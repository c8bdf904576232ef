"""Puts tool hooks on the path of calls, and tells each call which hub it is on."""

from collections.abc import Awaitable, Sequence
from typing import Any

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.batches import CopiedStateError
from requisite_hub.core.context import CallContext
from requisite_hub.core.effects import changed_keys, state_changes, stored_state
from requisite_hub.core.home import Home
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Permission, Toolset
from requisite_hub.policy.guard import Guard


class Hooked:
    """Being on the one path, tool hooks also see the calls of nested runs, and those behind `hub_call`."""

    def __init__(self, inner: Toolset, guard: Guard, hooks: list[Any], home: Home) -> None:
        self._inner = inner
        self._guard = guard
        self._hooks = hooks
        self._home = home

    def tools(self, context: CallContext) -> Awaitable[Sequence[Json]]:
        context.home = self._home
        return self._inner.tools(context)

    def call(self, name: str, arguments: Arguments, context: CallContext) -> Awaitable[Result]:
        context.home = self._home
        # Not async, so that a call without hooks pays for no further coroutine.
        if self._hooks or (context.run and context.run.hooks):
            return self._call(name, parsed(arguments), context)
        return self._inner.call(name, arguments, context)

    async def _call(self, name: str, arguments: Json, context: CallContext) -> Result:
        from requisite_hub.agents.hooks import ToolUse, around_call
        from requisite_hub.tools.context import ToolContext

        guard = self._guard
        entry = guard.view(context).entries.get(name) or await guard.entry(name, context)
        use = ToolUse(name, arguments, entry.permission if entry else Permission.MUTATING, ToolContext(context))
        # The hub's come last, so that no agent's hook can change arguments after they have passed them.
        hooks = (*(context.run.hooks if context.run else ()), *self._hooks)
        if not (context.run and context.run.has_copied_state):
            return await around_call(hooks, use, context, self._inner.call)
        state = context.run.state
        before, _ = stored_state(state)

        async def call(name: str, arguments: Json, context: CallContext) -> Result:
            nonlocal before
            _refuse_changes(before, state)
            result = await self._inner.call(name, arguments, context)
            before, _ = stored_state(state)  # What the tool itself changes comes back when the Map ends.
            return result

        result = await around_call(hooks, use, context, call)
        _refuse_changes(before, state)
        return result


def _refuse_changes(before: Json, state: Json) -> None:
    """A rule that counts calls there would start afresh for each item, and so let them all through."""
    if keys := changed_keys(state_changes(before, stored_state(state)[0])):
        raise CopiedStateError(
            f"A hook or policy changed context.state['{keys[0]}'] for an item of a durable Map, and the other items "
            "would not see that. Keep it in a database of your own, or count with a quota or a budget."
        )
