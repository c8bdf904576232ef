"""Removes all that a hub keeps of one caller, but for the audit log and the sum that they have spent."""

import asyncio
from collections.abc import Iterable

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.agents import keeping
from requisite_hub.agents.memory import Conversation
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.hub.engine import HubEngine
from requisite_hub.runs.handle import RunsHandle, refuse_to_erase_own_run
from requisite_hub.runs.records import RunFilter
from requisite_hub.store.conversation_index import ConversationIndex
from requisite_hub.tools.builtins import erase_caller

_ENDING_SECONDS = 60
_KINDS = ("agent", "workflow")
_PAGE = 500


async def erase(engine: HubEngine, caller: Caller, runs: RunsHandle, sessions: Iterable[object]) -> int:
    """Returns how many unlisted conversations are left. Their runs end first, so that none writes anything back."""
    if caller is LOCAL:
        raise ConfigError("erase() removes one user's data. Say whose: hub.as_caller(id).erase().")
    refuse_to_erase_own_run(caller.id)
    await engine.start()
    await _end_runs_here(engine, caller.id)
    shared = engine.shared
    known = keeping.with_members(each for kind in _KINDS for each in engine.runner.runnables(kind).values())
    in_use = [shared.store(None), *(keeping.store_of(runnable, shared) for runnable in known)]
    stores = list(dict.fromkeys([*in_use, *shared.stores.values()]))
    older = [store for store in stores if await store.unlisted()]
    if older or sessions:  # While their runs can still say which conversations they had.
        await _forget_unlisted(engine, caller, known, {*map(str, sessions)})
    await runs.aerase()
    for store in stores:
        await ConversationIndex(store, engine.config.project, caller.id).erase()
    await portal.in_thread(erase_caller, engine.config, caller.id)
    await engine.pool.erase(caller.id)
    await engine.callers.erase(caller.id)
    left = sum([await store.unlisted() for store in older])
    if left:
        log.warning(
            "%d conversations of an earlier version do not say whose they are, and were left. If '%s' had any, "
            "give their ids: erase(conversations=[...]).",
            left,
            caller.id,
        )
    return left


async def _forget_unlisted(engine: HubEngine, caller: Caller, known: list[Runnable], sessions: set[str]) -> None:
    """The key of such a conversation is a hash, so it is found only by trying the ids that the caller has used."""
    shared = engine.shared
    project = engine.config.project
    of_runs = await _sessions_of_runs(engine, caller)
    sessions |= {session for _, session in of_runs}
    for runnable in known:
        sessions |= {info.id for info in await keeping.conversations(runnable, shared, caller.id)}
    places = {
        place for runnable in known for session in sessions for place in keeping.places(runnable, session, shared)
    }
    places |= {keeping.Place(shared.store(None), name, session) for name, session in of_runs}
    for store, name, session in places:
        await store.clear(Conversation(store, project, caller.id, name, session).key)


async def _sessions_of_runs(engine: HubEngine, caller: Caller) -> set[tuple[str, str]]:
    """Returns the name and the conversation's id of each of the caller's stored runs that has one."""
    records = (await engine.runner.runs.supervisor()).records
    found = set()
    before = None
    while rows := await records.latest(_PAGE, RunFilter(caller=caller.id, before=before)):
        for row in rows:
            whole = await records.get(row.id) if row.definition else None
            if whole and (session := whole.start.get("options", {}).get("session_id")) is not None:
                found.add((row.name, str(session)))
        before = rows[-1].started, rows[-1].id
    return found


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
