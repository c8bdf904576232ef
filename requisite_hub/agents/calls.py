"""The calls of one turn: read-only ones side by side, the others in order."""

import itertools
from collections import ChainMap
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.agents import artifacts
from requisite_hub.agents.events import AgentEvent, ToolCalled, ToolReturned
from requisite_hub.core.calls import answer_to, groups, side_by_side, tool_step
from requisite_hub.core.profiles import READ_ONLY, narrowed
from requisite_hub.core.results import Result
from requisite_hub.core.retrying import is_final
from requisite_hub.core.runs import Run
from requisite_hub.core.tools import Permission
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Message, ToolCall


def not_run(call: ToolCall) -> Message:
    return Message.tool(call, "This call has no result: the run ended before it was done.", is_error=True)


@ByIdentity
def _by_name(tools: Sequence[Json]) -> dict[str, Json]:
    return {definition["name"]: definition for definition in tools}


class Calls:
    def __init__(self, run: Run, limit: int, emit: Callable[[AgentEvent], Awaitable[None]], *, read_only: bool) -> None:
        self._run = run
        self._limit = limit
        self._emit = emit
        self._read_only = read_only
        self._whose: dict[str, Any] = {"agent": run.name, "run_id": run.id}
        self.executed: list[str] = []
        self.kept: dict[str, str] = {}
        """The artifacts that this run has made. Those of a nested run are not its model's to read."""
        self.earlier: dict[str, str] = {}
        """Those from earlier in the conversation."""
        self._listed: Sequence[Json] = ()
        self._by_name: dict[str, Json] = {}
        self._branches = itertools.count()

    async def tools(self) -> Sequence[Json]:
        """Returns the same list each turn until it changes, which is how adapters know not to convert it again."""
        listed = await self._run.runner.client.tools(self._run.context)
        if listed is not self._listed:
            self._listed = listed
            self._by_name = _by_name(listed)
        if listed or self.kept or self.earlier:
            return artifacts.with_pager(listed)
        return listed

    def offers(self, name: str) -> bool:
        return name in self._by_name

    def reads(self, call: ToolCall) -> bool:
        return call.name == artifacts.PAGER or Permission.of(self._by_name.get(call.name, {})) is Permission.READ_ONLY

    async def make(self, calls: Sequence[ToolCall], reading: Sequence[bool], add: Callable[[Message], None]) -> bool:
        """Adds a result for each call, in their order. Returns whether any was made now, rather than replayed."""
        any_fresh = False
        ledger = self._run.ledger
        for group in groups(reading):
            together = [calls[index] for index in group]
            runs = [self._run]
            if len(together) > 1:
                runs = [self._run.branch(f"call-{next(self._branches)}") for _ in together]
            fresh = [not run.steps.replaying for run in runs]
            for call in itertools.compress(together, fresh):
                if not ledger.is_stopped:
                    await self._emit(ToolCalled(call, **self._whose))
            if ledger.is_stopped:
                break
            if len(together) == 1:
                results = [await self.one(together[0], reads=reading[group.start])]
            else:
                results = await side_by_side(
                    self.one(call, run, reads=True) for call, run in zip(together, runs, strict=True)
                )
            for call, result, is_fresh in zip(together, results, fresh, strict=True):
                if not is_final(result):
                    self.executed.append(call.name)
                add(message := self._message(call, result))
                if is_fresh:
                    any_fresh = True
                    await self._emit(ToolReturned(call, message, result.get("source"), **self._whose))
        return any_fresh

    async def one(self, call: ToolCall, run: Run | None = None, *, reads: bool) -> Result:
        return await tool_step(
            run or self._run,
            call.name,
            lambda inside: self._result(call, inside, reads),
            reads=reads,
            given=call.arguments,
        )

    async def _result(self, call: ToolCall, run: Run, reads: bool) -> Result:
        """A mistake that the model can mend goes back to it."""
        try:
            arguments = call.args
        except (ValueError, RecursionError) as error:
            message = f"The arguments for {call.name} are not one JSON object ({error}). Send them again."
            return Result.error(message, "invalid_arguments")
        if call.name == artifacts.PAGER:
            return artifacts.page(ChainMap(self.kept, self.earlier), arguments, self._limit)
        context = run.context.but(call_id=call.id, run=run)
        if self._read_only:
            if not reads and self.offers(call.name):
                return Result.error(f"{call.name} may change things, and this run may only read.", "denied")
            context.profile = narrowed(context.profile, READ_ONLY)
        return await answer_to(run.runner.client, call.name, arguments, context)

    def _message(self, call: ToolCall, result: Result) -> Message:
        message = artifacts.message_for_model(call, result)
        if len(message.content) > self._limit and call.name != artifacts.PAGER:
            message = self.shorten(message, self._limit)
        if notice := result.notice:
            message = replace(message, content=f"{message.content}\n\n{notice}")
        return message

    def shorten(self, result: Message, limit: int) -> Message:
        """Keep the whole text as an artifact, and return what stands for it."""
        text = result.content
        self._run.ledger.keep(artifact := artifacts.name_of(text), text)
        self.kept[artifact] = text
        return replace(result, content=artifacts.cut(text, artifact, limit), artifacts=(*result.artifacts, text))
