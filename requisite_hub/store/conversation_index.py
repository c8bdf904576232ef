"""Which conversations a caller has, and which they have deleted. Both are lists in the conversations' own store."""

import secrets
from dataclasses import dataclass

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.store.conversations import Conversations, InProcess

_ALL = "*"


@dataclass(frozen=True)
class ConversationInfo:
    """One of a caller's conversations."""

    id: str
    """The `session_id` that continues it."""
    updated: float
    """When its latest turn was saved, in seconds since 1970."""


class ConversationIndex:
    def __init__(self, store: Conversations, project: str, caller: str) -> None:
        self._store = store
        self._labels_key = files.fingerprint("conversations", [project, caller])
        self._deletions_key = files.fingerprint("deletions", [project, caller])

    async def add(self, key: str, agent: str, session: str) -> None:
        label = {"id": key, "agent": agent, "session": session}
        if isinstance(self._store, InProcess):
            self._store.labels[key] = {**label, "owner": self._labels_key}
        else:
            await self._store.append(self._labels_key, label)

    async def _labels(self) -> dict[str, Json]:
        if isinstance(self._store, InProcess):
            return {key: label for key, label in self._store.labels.items() if label["owner"] == self._labels_key}
        return {label["id"]: label for label in await self._store.load(self._labels_key)}

    async def conversations(self, agent: str) -> list[ConversationInfo]:
        """Returns the caller's conversations with one agent or workflow, the latest first."""
        found = []
        for key, label in (await self._labels()).items():
            if label["agent"] == agent and (last := await self._store.load_last(key, 1)):
                found.append(ConversationInfo(label["session"], last[0].get("saved", 0.0)))
        return sorted(found, key=lambda info: info.updated, reverse=True)

    async def latest_deletion(self) -> str:
        """Returns a mark for `deleted_since`. A run takes it before it reads a conversation."""
        last = await self._store.load_last(self._deletions_key, 1)
        return last[0]["id"] if last else ""

    async def deleted_since(self, mark: str, key: str) -> bool:
        if await self.latest_deletion() == mark:
            return False
        for deletion in reversed(await self._store.load(self._deletions_key)):
            if deletion["id"] == mark:
                break
            if deletion["key"] in (key, _ALL):
                return True
        return False

    async def delete(self, key: str) -> None:
        """Deletes one conversation. The deletion is noted first, so that no run in flight brings it back."""
        await self._note_deletion(key)
        await self._store.clear(key)

    async def erase(self) -> None:
        """Deletes all of the caller's conversations, and leaves none of their text in the store's files."""
        await self._note_deletion(_ALL)
        for key in await self._labels():
            await self._store.clear(key)
        await self._store.clear(self._labels_key)
        await self._store.scrub()

    async def _note_deletion(self, key: str) -> None:
        await self._store.append(self._deletions_key, {"id": secrets.token_hex(8), "key": key})
