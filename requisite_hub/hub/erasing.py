"""Removes all that a hub keeps of one caller, but for the audit log and the sum that they have spent."""

import asyncio

from requisite_hub._runtime import portal
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.hub.engine import HubEngine
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.store.conversation_index import ConversationIndex
from requisite_hub.tools.builtins import erase_caller

_ENDING_SECONDS = 60


async def erase(engine: HubEngine, caller: Caller, runs: RunsHandle) -> None:
    """Their runs end first, so that none writes anything back."""
    if caller is LOCAL:
        raise ConfigError("erase() removes one user's data. Say whose: hub.as_caller(id).erase().")
    await engine.start()
    await _end_runs_here(engine, caller.id)
    await runs.aerase()
    shared = engine.shared
    memories = [getattr(agent, "memory", None) for agent in engine.runner.runnables("agent").values()]
    stores = [shared.store(memory) for memory in (None, *memories)]
    for store in dict.fromkeys([*stores, *shared.stores.values()]):
        await ConversationIndex(store, engine.config.project, caller.id).erase()
    await portal.in_thread(erase_caller, engine.config, caller.id)
    await engine.pool.erase(caller.id)
    await engine.callers.erase(caller.id)


async def _end_runs_here(engine: HubEngine, caller: str) -> None:
    """A tool call in flight gets to its end, and may write. So it has to be waited for."""
    shared = engine.shared
    for hold in shared.paused.pop(caller, {}).values():
        await hold.stop()
    try:
        async with asyncio.timeout(_ENDING_SECONDS):
            while stops := [stop for stop, owner in shared.running.items() if owner == caller]:
                for stop in stops:
                    stop()
                await asyncio.sleep(0.02)
    except TimeoutError:
        raise HubError(
            f"A run of '{caller}' is still in a tool call, so nothing has been erased yet. Call erase() again."
        ) from None
