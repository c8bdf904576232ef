"""One conversation. It is saved an exchange at a time, so runs that overlap never mix their messages."""

import asyncio
import bisect
import secrets
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.agents.history import HistoryPolicy, LastMessages, TokenBudget, tokens_of
from requisite_hub.core.runs import Run, member_session
from requisite_hub.models.messages import Message
from requisite_hub.store.conversation_index import ConversationIndex
from requisite_hub.store.conversations import Conversations, InProcess
from requisite_hub.store.errors import StoreOutage, until_it_works, waiting_if_durable

if TYPE_CHECKING:
    from requisite_hub.agents.loop import Loop

Enough = Callable[[list[Json]], bool]
"""Says whether these latest records hold all that a run will use."""

_FIRST_LOOK = 8
_LATE_SAVE_SECONDS = 3600


class Conversation:
    def __init__(self, store: Conversations, project: str, caller: str, agent: str, session: str) -> None:
        self.store = store
        self.key = files.fingerprint(project, caller, agent, session)
        self._index = ConversationIndex(store, project, caller)
        self._agent = agent
        self._session = session
        self._opened: Json = {}
        self._summary = ("", 0)

    async def exchanges(self) -> list[Json]:
        return _once_each(await self.store.load(self.key))

    async def forget(self) -> None:
        """Deletes the conversation. A run of it that is still going saves nothing."""
        await self._index.delete(self.key)

    async def enclose(self, run: Run) -> None:
        """Makes this a workflow's conversation. Once it is deleted, no member saves, even one yet to begin."""

        async def mark() -> Json:
            return {"deletion": await self._index.latest_deletion()}

        steps = run.steps.branch("whole conversation")
        self._opened = await steps.step(
            "function", "open conversation", lambda: waiting_if_durable(mark), repeatable=True
        )
        run.wholes = (*run.wholes, self)

    async def open(self, run: Run, enough: Enough | None = None) -> list[Json]:
        """Returns the records as they stood when the run first came here: all, or the fewest latest that are enough.

        The checkpoint holds only a bookmark, or checkpoints would grow with the square of the conversation.
        """
        loaded: list[Json] | None = None

        async def load() -> Json:
            nonlocal loaded
            mark = await self._index.latest_deletion()
            loaded = await self._latest(enough, None)
            last = loaded[-1] if loaded else {}
            opened = {"next": secrets.token_hex(8), "deletion": mark, "last": last.get("id"), "listed": "saved" in last}
            if run.steps.durable and isinstance(self.store, InProcess):  # A restart would lose them.
                opened["exchanges"] = loaded
            return opened

        self._opened = await run.step(
            "function", "load conversation", lambda: waiting_if_durable(load), repeatable=True
        )
        if loaded is None:
            with run.steps.preparing():
                loaded = await waiting_if_durable(lambda: self._load_again(enough))
        return loaded

    async def _load_again(self, enough: Enough | None) -> list[Json]:
        if "exchanges" in self._opened:
            return list(self._opened["exchanges"])
        if self._opened["last"] is None or await self._was_deleted():
            return []
        return await self._latest(enough, self._opened["last"])

    async def _latest(self, enough: Enough | None, last: str | None) -> list[Json]:
        if enough is None:
            return _up_to(await self.exchanges(), last)
        count = _FIRST_LOOK
        while True:
            found = await self.store.load_last(self.key, count)
            records = _up_to(_once_each(found), last)
            if enough(records):
                return _fewest(records, enough)
            if len(found) < count:
                return records
            count *= 4

    async def _was_deleted(self) -> bool:
        return await self._index.deleted_since(self._opened.get("deletion", ""), self.key)

    async def add(self, run: Run, record: Json) -> None:
        """Saves what a run adds to the conversation that it has opened, unless that has been deleted since."""

        async def is_gone() -> bool:
            wholes = (
                one for one in run.wholes if self._session.startswith(member_session(one._session, one._agent, ""))
            )
            return any([await conversation._was_deleted() for conversation in (self, *wholes)])

        async def append() -> None:
            if await is_gone():
                return
            if not self._opened.get("listed"):
                await self._index.add(self.key, self._agent, self._session)
            await self.store.append(self.key, {**record, "id": self._opened["next"], "saved": time.time()})
            if await is_gone():  # In the moment between.
                await self.store.clear(self.key)

        async def save() -> Json:
            try:
                await waiting_if_durable(append)
            except StoreOutage as error:
                # The work is done and paid for. To fail now would lose the answer, and invite a second run.
                warning = f"This turn of '{self._agent}' is saved only if its store is back soon. {error}"
                log.warning("%s", warning)
                run.report(warning)
                portal.spawn(asyncio.wait_for(until_it_works(append), _LATE_SAVE_SECONDS))
            return {}

        await run.step("function", "save conversation", save, repeatable=True)

    async def resume(self, loop: "Loop") -> list[Message]:
        """Returns the earlier messages that an agent's history policies choose from."""
        records = await self.open(loop.run, _enough_for(loop.agent.history))
        for record in records:
            loop.calls.earlier |= record.get("artifacts", {})
            if "summary" in record:
                loop.summary = record["summary"], record["covers"]
        self._summary = loop.summary
        return messages_of(records)

    async def save(self, loop: "Loop") -> None:
        record: Json = {"messages": [message.to_json() for message in loop.added]}
        if new := {key: text for key, text in loop.calls.kept.items() if key not in loop.calls.earlier}:
            record["artifacts"] = new
        if loop.summary != self._summary:
            record["summary"], record["covers"] = loop.summary
        await self.add(loop.run, record)


def messages_of(exchanges: list[Json]) -> list[Message]:
    return [Message.from_json(message) for record in exchanges for message in record["messages"]]


def _enough_for(policies: Sequence[HistoryPolicy]) -> Enough | None:
    """The first policy is the only one that sees the whole conversation, and these two look only at its end."""
    first = policies[0] if policies else None
    if type(first) is LastMessages:
        return lambda records: sum(len(record["messages"]) for record in records) > first.count
    if type(first) is TokenBudget:
        return lambda records: tokens_of(messages_of(records)) > first.tokens
    return None


def _once_each(records: list[Json]) -> list[Json]:
    """A durable run that crashed while saving saves again, under the same id."""
    return list({record["id"]: record for record in records}.values())


def _up_to(records: list[Json], last: str | None) -> list[Json]:
    if last is None:
        return records
    ids = [record["id"] for record in records]
    return records[: ids.index(last) + 1] if last in ids else []


def _fewest(records: list[Json], enough: Enough) -> list[Json]:
    """A replay must get the same records, however many more it had to read."""
    count = bisect.bisect_left(range(1, len(records) + 1), True, key=lambda count: enough(records[-count:])) + 1
    return records[-count:]
