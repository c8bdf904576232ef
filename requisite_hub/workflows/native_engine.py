"""The hub's own engine."""

import asyncio
import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Iterable

from requisite_hub.workflows.code import Code, in_place
from requisite_hub.workflows.execution import Execution, Visit
from requisite_hub.workflows.layout import END, START, Layout
from requisite_hub.workflows.nodes import CodeNode

_ROUNDS_BETWEEN_BREATHS = 100
_ROUNDS_IN_A_TRIP = 1000
"""Functions then wait for the hub's loop, which makes their steps known and would otherwise fall ever further back."""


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
        self._always_next = {
            name: self._next([(name, ())], {})
            for name in (START, *layout.nodes)
            if name not in layout.routes and name not in self._joins
        }
        """What is due after each node that has only plain edges, when it runs alone."""

    def _has_async_router(self, name: str) -> bool:
        return any(isinstance(r.choose, Code) and r.choose.is_async for r in self._layout.routes.get(name, ()))

    async def run(self, execution: Execution) -> None:
        arrived: dict[int, set[str]] = {}
        due = self._always_next.get(START) or self._next([(START, await execution.begin())], arrived)
        context = execution.run.context
        # Rights that can be taken away are looked up before each step, which only the hub's loop can do.
        unbound = context.profile.name is None and context.caller.admitted_by is None
        plain = unbound and not execution.run.steps.durable and not context.profile.read_only
        while due:
            if len(due) == 1 and plain and (node := self._quick.get(due[0])):
                is_async = node.code.is_async
                due = await in_place(is_async, functools.partial(self._stretch, execution, due, arrived, is_async))
                execution.tell()
                continue
            visits = [await execution.visit(due[0])] if len(due) == 1 else await self._fan_out(execution, due, plain)
            execution.merge(visits)
            due = self._next([(visit.node, visit.chosen) for visit in visits], arrived)

    async def _fan_out(self, execution: Execution, due: list[str], plain: bool) -> list[Visit]:
        quick = {name: self._quick[name] for name in due if name in self._quick and name not in self._layout.routes}
        kinds = {node.code.is_async for node in quick.values()}
        if not plain or len(quick) < len(due) or len(kinds) > 1:
            return await asyncio.gather(*map(execution.visit, due))
        visits = await (
            in_place(True, functools.partial(_as_tasks, execution, quick))
            if kinds.pop()
            else _on_threads(execution, quick)
        )
        execution.tell()
        return visits

    async def _stretch(
        self, execution: Execution, due: list[str], arrived: dict[int, set[str]], is_async: bool
    ) -> list[str]:
        """Go on for as long as one function of this kind is all that is due."""
        for count in range(1, _ROUNDS_IN_A_TRIP + 1):
            node = self._quick.get(due[0]) if len(due) == 1 else None
            if node is None or node.code.is_async is not is_async:
                break
            if execution.halted:
                return []
            name = due[0]
            await execution.run_round_inline(name, node)
            if name in self._always_next:
                due = self._always_next[name]
            else:
                due = self._next([(name, await execution.choose_inline(name))], arrived)
            if is_async and not count % _ROUNDS_BETWEEN_BREATHS:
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


async def _as_tasks(execution: Execution, nodes: dict[str, CodeNode]) -> list[Visit]:
    return await asyncio.gather(*itertools.starmap(execution.visit_inline, nodes.items()))


async def _on_threads(execution: Execution, nodes: dict[str, CodeNode]) -> list[Visit]:
    """Threads are added one by one while work is left: quick functions need one, and slow ones get one each."""
    waiting, visits, loop = deque(nodes.items()), dict[str, Visit](), asyncio.get_running_loop()
    begun = asyncio.Event()

    async def work() -> None:
        loop.call_soon_threadsafe(begun.set)
        with contextlib.suppress(IndexError):
            while not execution.halted:
                name, node = waiting.popleft()
                visits[name] = await execution.visit_inline(name, node)

    threads = []
    while waiting:
        begun.clear()
        threads.append(asyncio.create_task(in_place(False, work)))
        await begun.wait()
    await asyncio.gather(*threads)
    return [visits[name] for name in nodes]
