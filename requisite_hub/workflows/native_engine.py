"""The hub's own engine."""

import asyncio
import functools
from collections.abc import Iterable

from requisite_hub.workflows.code import Code, in_place
from requisite_hub.workflows.layout import END, START, Layout
from requisite_hub.workflows.nodes import CodeNode
from requisite_hub.workflows.walk import Walk

_ROUNDS_BETWEEN_BREATHS = 100


class NativeEngine:
    """Going to a thread and back costs far more than a step does, so functions in a row share one trip."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._order = {name: index for index, name in enumerate(layout.nodes)}
        self._joins: dict[str, list[int]] = {}
        for index, join in enumerate(layout.joins):
            for source in join.sources:
                self._joins.setdefault(source, []).append(index)
        self._quick = {
            name: node
            for name, node in layout.nodes.items()
            if isinstance(node, CodeNode) and (node.code.is_async or not self._has_async_router(name))
        }

    def _has_async_router(self, name: str) -> bool:
        return any(isinstance(r.choose, Code) and r.choose.is_async for r in self._layout.routes.get(name, ()))

    async def run(self, walk: Walk) -> None:
        arrived: dict[int, set[str]] = {}
        due = self._next([(START, await walk.choose(START, {}, walk.strand.branch(START)))], arrived)
        plain = not walk.run.steps.durable and not walk.run.context.profile.read_only
        while due:
            if len(due) == 1 and plain and (node := self._quick.get(due[0])):
                is_async = node.code.is_async
                due = await in_place(is_async, functools.partial(self._stretch, walk, due, arrived, is_async))
                walk.tell()
                continue
            visits = [await walk.visit(due[0])] if len(due) == 1 else await asyncio.gather(*map(walk.visit, due))
            walk.merge(visits)
            due = self._next([(visit.node, visit.chosen) for visit in visits], arrived)

    async def _stretch(self, walk: Walk, due: list[str], arrived: dict[int, set[str]], is_async: bool) -> list[str]:
        """Go on for as long as one function of this kind is all that is due."""
        count = 0
        while len(due) == 1 and (node := self._quick.get(due[0])) and node.code.is_async is is_async:
            if walk.halted:
                return []
            due = self._next([(due[0], await walk.dash(due[0], node))], arrived)
            if is_async and not (count := count + 1) % _ROUNDS_BETWEEN_BREATHS:
                await asyncio.sleep(0)  # Functions that never wait would keep their loop from all else.
        return due

    def _next(self, done: Iterable[tuple[str, Iterable[str]]], arrived: dict[int, set[str]]) -> list[str]:
        due: set[str] = set()
        for name, chosen in done:
            due.update(self._layout.edges.get(name, ()), chosen)
            for index in self._joins.get(name, ()):
                arrived.setdefault(index, set()).add(name)
                if len(arrived[index]) == len(self._layout.joins[index].sources):
                    del arrived[index]
                    due.add(self._layout.joins[index].target)
        due.discard(END)
        return sorted(due, key=self._order.__getitem__) if len(due) > 1 else list(due)
