"""Long-term memory. Each caller has their own, and it outlasts the hub."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, StringConstraints

from requisite_hub import BuiltinSetup, Permission, Tool, ToolContext, ToolError
from requisite_hub_servers.support.memories import Memory
from requisite_hub_servers.support.memory_home import MemoryHome, erase
from requisite_hub_servers.support.tools import offer, with_notice

INDEX_LINES = 40
INDEX_WIDTH = 80
Fact = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
Topic = Annotated[str, StringConstraints(strip_whitespace=True, max_length=60)]
Ids = Annotated[list[str], Field(min_length=1, max_length=100)]


@dataclass
class NewMemory:
    id: str


@dataclass
class Found:
    memories: list[Memory]


@dataclass
class Forgotten:
    ids: list[str]


@dataclass
class IndexLine:
    id: str
    summary: str


@dataclass
class Index:
    newest: list[IndexLine]
    total: int

    def as_text(self) -> str:
        older = self.total - len(self.newest)
        text = "\n".join(f"{line.id} {line.summary}" for line in self.newest) or "[Nothing is remembered yet.]"
        return with_notice(text, f"And {older} older ones, which a search finds." if older else None)


def build(setup: BuiltinSetup, *, consolidate: bool = False, stored_as: str | None = None) -> list[Tool]:
    store = MemoryHome(setup, stored_as)

    @offer(Permission.MUTATING, idempotent=True)
    def remember(context: ToolContext, text: Fact, topic: Topic = "") -> NewMemory:
        """Keep one fact for later conversations.

        Args:
            text: The fact, worded so that it makes sense alone.
            topic: A few words to show in the index.
        """
        with store.of(context.caller.id, writing=True) as memories:
            return NewMemory(memories.remember(topic, text).id)

    @offer(Permission.READ_ONLY)
    def recall(context: ToolContext, ids: Ids) -> Found:
        """Get memories in full, by the ids in the index."""
        with store.of(context.caller.id) as memories:
            return Found([memories.get(id) for id in ids])

    @offer(Permission.READ_ONLY)
    def search(
        context: ToolContext,
        query: Annotated[str, Field(max_length=1000)],
        limit: Annotated[int, Field(ge=1, le=100)] = 10,
    ) -> Found:
        """Find memories by their words, best first."""
        with store.of(context.caller.id) as memories:
            return Found(memories.search(query, limit))

    @offer(Permission.DANGEROUS, idempotent=True)
    def forget(context: ToolContext, id: str) -> Forgotten:
        """Erase a memory for good, along with any that were merged into it."""
        with store.of(context.caller.id, writing=True) as memories:
            return Forgotten(memories.forget(id))

    @offer(Permission.READ_ONLY)
    def index(context: ToolContext) -> Index:
        """One short line for each of the newest memories."""
        with store.of(context.caller.id) as memories:
            return Index([IndexLine(one.id, _summary(one)) for one in memories.newest(INDEX_LINES)], memories.count())

    @offer(Permission.MUTATING, name="consolidate")
    def merge(context: ToolContext, ids: Ids | None = None, text: Fact | None = None, topic: Topic = "") -> Found:
        """Merge duplicates, keeping the originals under the merged memory. By default, those with the same words.

        Args:
            ids: Memories that say the same thing in other words.
            text: What the merged memory says.
        """
        if bool(ids) != bool(text):
            raise ToolError("Give both `ids` and `text`, or neither.")
        with store.of(context.caller.id, writing=True) as memories:
            if ids and text:
                return Found([memories.merge(list(dict.fromkeys(ids)), topic or memories.get(ids[0]).topic, text)])
            alike = defaultdict(list)
            for memory in memories.newest():
                alike[_wording(memory.topic), _wording(memory.text)].append(memory)
            groups = [group for group in alike.values() if len(group) > 1]
            return Found([memories.merge([one.id for one in group], group[0].topic, group[0].text) for group in groups])

    return [remember, recall, search, forget, index, *[merge] * consolidate]


build.erase = erase  # type: ignore[attr-defined]


def _summary(memory: Memory) -> str:
    line = " ".join(f"{memory.topic}{': ' * bool(memory.topic)}{memory.text}".split())
    return line if len(line) <= INDEX_WIDTH else f"{line[: INDEX_WIDTH - 1]}…"


def _wording(text: str) -> str:
    """Without case, spacing and the stops between words. Anything looser would merge a fact with its opposite."""
    return " ".join(re.sub(r"[.,;:!。，！]+(?=\s|$)", "", text.casefold()).split())
