"""The calls of one turn: read-only ones side by side, the others in order."""

import asyncio
import contextlib
import itertools
from collections import ChainMap
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.agents import artifacts
from requisite_hub.agents.events import AgentEvent, ToolCalled, ToolReturned
from requisite_hub.agents.narrowing import READ_ONLY, narrowed
from requisite_hub.core.ledger import Ledger, TraceStep
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Run
from requisite_hub.core.tools import Permission
from requisite_hub.errors import CapabilityError, HubError
from requisite_hub.models.messages import Image, Message, ToolCall

SIDE_BY_SIDE = 32
"""How many read-only calls of one turn run at once."""
LARGEST_IMAGE = 5 << 20
"""In characters of base64. This is the limit of Anthropic, the lowest of the providers."""
_NEVER_RAN = frozenset({"denied", "invalid_arguments", "unknown_tool"})
_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


def not_run(call: ToolCall) -> Message:
    return Message.tool(call, "This call has no result: the run ended before it was done.", is_error=True)


class Calls:
    def __init__(self, run: Run, limit: int, emit: Callable[[AgentEvent], Awaitable[None]], *, read_only: bool) -> None:
        self._run, self._limit, self._emit, self._read_only = run, limit, emit, read_only
        self.executed: list[str] = []
        self.kept: dict[str, str] = {}
        """The artifacts that this run has made. Those of a nested run are not its model's to read."""
        self.earlier: dict[str, str] = {}
        """Those from earlier in the conversation."""
        self._listed: Sequence[Json] = ()
        self._with_pager: Sequence[Json] | None = None
        self._by_name: dict[str, Json] = {}
        self._strands = itertools.count()

    @property
    def stopped(self) -> bool:
        return any(ledger.stopped for ledger in self._run.ledger.outward())

    async def tools(self) -> Sequence[Json]:
        """The same list each turn until it changes, which is how adapters know not to convert it again."""
        listed = await self._run.runner.client.tools(self._run.context)
        if listed is not self._listed:
            self._listed, self._with_pager = listed, None
            self._by_name = {definition["name"]: definition for definition in listed}
        if not (self.kept or self.earlier):
            return listed
        self._with_pager = self._with_pager or [*listed, artifacts.PAGER_DEFINITION]
        return self._with_pager

    def offers(self, name: str) -> bool:
        return name in self._by_name

    def reads(self, call: ToolCall) -> bool:
        return call.name == artifacts.PAGER or Permission.of(self._by_name.get(call.name, {})) is Permission.READ_ONLY

    async def make(self, calls: Sequence[ToolCall], reading: Sequence[bool], add: Callable[[Message], None]) -> None:
        """Add a result for each call, in their order. No read overtakes a write that was asked for before it."""
        for reads, group in itertools.groupby(zip(calls, reading, strict=True), key=lambda pair: pair[1]):
            together = [call for call, _ in group]
            size = SIDE_BY_SIDE if reads else 1
            for start in range(0, len(together), size):
                batch = together[start : start + size]
                for call in batch if not self.stopped else ():
                    await self._emit(ToolCalled(call))
                if self.stopped:
                    return
                results = await self._side_by_side(batch) if batch[1:] else [await self.one(batch[0], reads=reads)]
                for call, result in zip(batch, results, strict=True):
                    if result.error_kind not in _NEVER_RAN:
                        self.executed.append(call.name)
                    add(message := self._message(call, result))
                    await self._emit(ToolReturned(call, message, result.get("source")))

    async def _side_by_side(self, calls: list[ToolCall]) -> list[Result]:
        runs = [self._run.branch(f"call-{next(self._strands)}") for _ in calls]
        tasks = [asyncio.create_task(self.one(call, run, reads=True)) for call, run in zip(calls, runs, strict=True)]
        try:
            # Each gets to its end even if another suspends the run, so that none is made twice.
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            await portal.stop(*tasks)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return [task.result() for task in tasks]

    async def one(self, call: ToolCall, run: Run | None = None, *, reads: bool) -> Result:
        run = run or self._run
        if not run.steps.durable:
            return Result(await run.step("tool", call.name, lambda: self._outcome(call, run, reads), repeatable=reads))
        return await self._replayable(call, run, reads)

    async def _replayable(self, call: ToolCall, run: Run, reads: bool) -> Result:
        """What a call does to the run besides returning is saved with its result, since a replay skips the call."""
        inside, made = Ledger(run.name, run.ledger), False

        async def action() -> Json:
            nonlocal made
            outcome, made, state = await self._outcome(call, replace(run, ledger=inside), reads), True, {}
            for key, value in list(run.state.items()):
                with contextlib.suppress(TypeError):
                    state[key] = decode(encode(value))
            trace = [step.to_json() for step in inside.trace]
            effects = {"trace": trace, "artifacts": inside.artifacts, "state": state, "stopped": inside.stopped}
            return {**outcome, "effects": effects} if any(effects.values()) else outcome

        outcome = await run.step("tool", call.name, action, repeatable=reads, given=call.arguments)
        if effects := outcome.get("effects"):
            run.ledger.stopped |= effects["stopped"]
            if not made:
                run.state.update(effects["state"])
                for step in effects["trace"]:
                    run.ledger.record(TraceStep.from_json(step))
                for artifact, text in effects["artifacts"].items():
                    run.ledger.keep(artifact, text)
        return Result(outcome)

    async def _outcome(self, call: ToolCall, run: Run, reads: bool) -> Json:
        result = await self._result(call, run, reads)
        return {**result.to_dict(), "source": result.source}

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
        try:
            return await run.runner.client.call(call.name, arguments, context)
        except HubError as error:
            return Result.error(str(error), "unknown_tool" if isinstance(error, CapabilityError) else None)

    def _message(self, call: ToolCall, result: Result) -> Message:
        text, images = artifacts.text_for_model(result), []
        for block in (block for block in result.content if block.get("type") == "image"):
            # One that a provider refuses would fail this turn, and each later one of the conversation.
            if block.get("mimeType") not in _IMAGE_TYPES or not block.get("data"):
                text += f"\n[An image of type {block.get('mimeType')}, which models do not take.]"
            elif len(block["data"]) > LARGEST_IMAGE:
                text += "\n[An image that is too large for a model. Ask for a smaller one.]"
            else:
                images.append(Image(block["mimeType"], block["data"]))
        message = Message("tool", text, tool_call_id=call.id, is_error=result.is_error, images=tuple(images))
        return (
            self.shorten(message, self._limit) if len(text) > self._limit and call.name != artifacts.PAGER else message
        )

    def shorten(self, result: Message, limit: int) -> Message:
        """Keep the whole text as an artifact, and return what stands for it."""
        text = result.content
        self._run.ledger.keep(artifact := artifacts.name_of(text), text)
        self.kept[artifact] = text
        return replace(result, content=artifacts.cut(text, artifact, limit), artifacts=(*result.artifacts, text))
