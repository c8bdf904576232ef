"""Where an agent or workflow keeps a conversation. A workflow's is made of those of its members."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from requisite_hub.agents.memory import Conversation
from requisite_hub.agents.shared import Shared
from requisite_hub.core.runs import Runnable, member_session
from requisite_hub.store.conversation_index import ConversationIndex, ConversationInfo
from requisite_hub.store.conversations import Conversations


class Place(NamedTuple):
    store: Conversations
    name: str
    session: str


def with_members(runnables: Iterable[Runnable]) -> list[Runnable]:
    """Returns these, and all that they may run at any depth."""
    found: dict[int, Runnable] = {}
    waiting = list(runnables)
    while waiting:
        runnable = waiting.pop()
        if id(runnable) not in found:
            found[id(runnable)] = runnable
            waiting += [member for _, member in runnable.members()]
    return list(found.values())


def store_of(runnable: Runnable, shared: Shared) -> Conversations:
    return shared.store(getattr(runnable, "memory", None))


def places(runnable: Runnable, session: str, shared: Shared, around: tuple[Runnable, ...] = ()) -> Iterator[Place]:
    """Yields the parts of one conversation. A workflow that is a step of itself is entered once."""
    yield Place(store_of(runnable, shared), runnable.name, session)
    if runnable.kind == "workflow" and runnable not in around:
        for name, member in runnable.members():
            yield from places(member, member_session(session, runnable.name, name), shared, (*around, runnable))


async def conversations(runnable: Runnable, shared: Shared, caller: str) -> list[ConversationInfo]:
    updated: dict[str, float] = {}
    for store, name, ending in places(runnable, "", shared):
        for part in await ConversationIndex(store, shared.config.project, caller).conversations(name):
            if part.id.endswith(ending):
                session = part.id.removesuffix(ending)
                updated[session] = max(part.updated, updated.get(session, 0))
    return sorted(map(ConversationInfo, updated, updated.values()), key=lambda info: info.updated, reverse=True)


async def forget(runnable: Runnable, shared: Shared, caller: str, session: str) -> None:
    project = shared.config.project
    parts = list(places(runnable, session, shared))  # Its own comes first, which stops the members from saving.
    if runnable.kind == "workflow":  # Also the parts of steps that have been renamed, or that lie deeper in itself.
        beginning = member_session(session, runnable.name, "")
        for member in with_members([runnable]):
            store = store_of(member, shared)
            listed = await ConversationIndex(store, project, caller).conversations(member.name)
            parts += [Place(store, member.name, part.id) for part in listed if part.id.startswith(beginning)]
    for store, name, part in dict.fromkeys(parts):
        await Conversation(store, project, caller, name, part).forget()
