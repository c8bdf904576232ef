"""One conversation. It is saved an exchange at a time, so runs that overlap never mix their messages."""

import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING

from requisite_hub._runtime.codec import Json
from requisite_hub.models.messages import Message
from requisite_hub.store.conversations import Conversations

if TYPE_CHECKING:
    from requisite_hub.agents.loop import Loop


@dataclass
class Conversation:
    store: Conversations
    key: str
    _exchange: str = ""
    _summary: tuple[str, int] = "", 0

    async def exchanges(self) -> list[Json]:
        # A durable run that crashed while saving saves again, under the same id.
        return list({record["id"]: record for record in await self.store.load(self.key)}.values())

    async def resume(self, loop: "Loop") -> list[Message]:
        async def load() -> Json:
            return {"exchanges": await self.exchanges(), "next": secrets.token_hex(8)}

        loaded = await loop.run.step("function", "load conversation", load, repeatable=True)
        self._exchange = loaded["next"]
        for record in loaded["exchanges"]:
            loop.calls.earlier |= record.get("artifacts", {})
            if "summary" in record:
                loop.summary = record["summary"], record["covers"]
        self._summary = loop.summary
        return messages_of(loaded["exchanges"])

    async def save(self, loop: "Loop") -> None:
        record: Json = {"id": self._exchange, "messages": [message.to_json() for message in loop.added]}
        if new := {key: text for key, text in loop.calls.kept.items() if key not in loop.calls.earlier}:
            record["artifacts"] = new
        if loop.summary != self._summary:
            record["summary"], record["covers"] = loop.summary

        async def append() -> Json:
            await self.store.append(self.key, record)
            return {}

        await loop.run.step("function", "save conversation", append, repeatable=True)


def messages_of(exchanges: list[Json]) -> list[Message]:
    return [Message.from_json(message) for record in exchanges for message in record["messages"]]
