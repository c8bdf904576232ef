"""One run of an agent: its history, and the turns that a strategy takes with it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.agents import hooks
from requisite_hub.agents.calls import Calls, not_run
from requisite_hub.agents.events import AgentEvent, Compacted, Partial, Step, Text, Thinking, progress_of
from requisite_hub.agents.history import Compaction, tokens_of
from requisite_hub.agents.listening import Listener
from requisite_hub.agents.options import AgentSetup, ToolChoice
from requisite_hub.agents.shared import shared_of
from requisite_hub.core.ledger import BudgetError
from requisite_hub.core.runs import Run
from requisite_hub.core.usage import note_unanswered
from requisite_hub.errors import LimitError
from requisite_hub.models.errors import ContextTooLong, ModelError, OutputError, Refusal
from requisite_hub.models.messages import Delta, Message, Model, Request, Response
from requisite_hub.models.providers import Wanted
from requisite_hub.models.structured import Output

_SQUEEZES = 2
"""How often a turn is compacted and tried again when the model says that it is too long."""


class Stopped(Exception):
    """Unwinds a strategy after `stop()`. It never leaves the run."""


class _Partials:
    """Reads a typed answer as it is written."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self.start_over()

    def start_over(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._read_at = 0
        self._value: Any = None

    def after(self, text: str, *, last: bool) -> Any:
        """Returns the answer so far if it has changed. A long one is read less often, which keeps the time linear."""
        self._pieces.append(text)
        self._length += len(text)
        if not last and self._length < self._read_at * 1.02:
            return None
        self._read_at = self._length
        value = self._output.partial("".join(self._pieces))
        if value is None or value == self._value:
            return None
        self._value = value
        return value


class Loop:
    """One run of an agent, as a strategy sees it. A strategy is an async function of this that returns the answer."""

    def __init__(
        self,
        agent: AgentSetup,
        run: Run,
        model: Model,
        *,
        hooks: Sequence[hooks.Hooks],
        listener: Listener | None,
        output: Output | None,
        read_only: bool,
    ) -> None:
        self.agent = agent
        self.run = run
        self.model = model
        self.hooks = hooks
        self.output = output
        self._listener = listener
        self._whose: dict[str, Any] = {"agent": run.name, "run_id": run.id}
        self.calls = Calls(run, agent.max_result_chars, self._tell, read_only=read_only)
        self.prompt = ""
        self.messages: list[Message] = []
        """What the model is sent. Compaction may shorten it."""
        self.added: list[Message] = []
        """What this run has added, whole."""
        self.summary: tuple[str, int] = "", 0
        """Of the conversation, and how many of its messages that covers."""
        self.last: Response | None = None
        self._turns_left = agent.max_iterations
        self._aloud = True
        self._asked_afresh = False
        self._tool_choice = agent.tool_choice
        self._partials = _Partials(output) if output and listener else None
        self._interrupt: asyncio.Timeout | None = None

    def add(self, message: Message | str) -> None:
        """Adds a message to the history. Text is added as the user's."""
        message = Message.user(message) if isinstance(message, str) else message
        self.messages.append(message)
        self.added.append(message)

    async def turn(self, *, tools: bool = True, counted: bool = True) -> Step:
        """Asks the model, and makes the calls that it wants. Without `tools`, it has to answer in words."""
        if counted and self._turns_left == 0 and not self.run.ledger.is_stopped:
            turns = self.agent.max_iterations
            raise LimitError(f"Agent '{self.run.name}' had no answer after {turns} turns. Raise its max_iterations.")
        self._turns_left -= counted
        for policy in self.agent.history:
            await self._compact(policy.before_turn)
        outcome = await self._ask_to_fit(tools)
        is_fresh = self._asked_afresh
        self.last = response = Response.from_json(outcome)
        self.add(response.message)
        if tools and self._tool_choice == "required":
            self._tool_choice = "auto"  # A call that is required on every turn would leave no turn to answer in.
        wanted = response.message.tool_calls
        start = len(self.messages)
        try:
            if wanted and tools and self._tool_choice != "none":  # Some hosts pay no heed to the choice.
                is_fresh |= await self.calls.make(wanted, outcome["reading"], self.add)
        finally:
            for call in wanted[len(self.messages) - start :]:
                self.add(not_run(call))
        step = Step(response, self.messages[start:], self.messages[:], **self._whose)
        if self._listener and self._listener.one_step and not step.done:
            self.run.ledger.stopped = True
        if is_fresh:  # A resumed run does not tell again of what it replays.
            await self._tell(step)
        return step

    async def aside(self, *messages: Message | str, model: Wanted = None) -> str:
        """Asks the model, or another, something outside the history and with no tools."""
        sent = [Message.user(message) if isinstance(message, str) else message for message in messages]
        if model is None:
            # `max_tokens` would cut a summary or plan.
            outcome = await self._ask(self.model, self._request(sent, max_tokens=None), aloud=False)
        else:
            other = shared_of(self.run.runner).providers.model(model)
            await self.check_price(other)
            outcome = await self._ask(other, Request(sent), aloud=False)
        if too_long := outcome.get("too_long"):
            raise ContextTooLong(too_long)
        return self.whole(Response.from_json(outcome))

    def whole(self, response: Response) -> str:
        """Returns the text of an answer that others are built on, where a status would reach nobody."""
        if response.stop_reason == "length":
            raise OutputError(
                f"A summary, plan or step of '{self.run.name}' was cut off. Try again, or raise max_tokens."
            )
        if response.stop_reason == "refusal":
            raise Refusal(
                f"A summary, plan or step of '{self.run.name}' was refused by the model or its provider's filter."
            )
        return response.message.content

    @contextlib.contextmanager
    def detour(self, prompt: str, *, aloud: bool = False) -> Iterator[None]:
        """Turns inside this start from the history and a prompt, have their own count, and then leave the history."""
        kept = self.messages, self.added, self._turns_left, self._aloud
        self.messages = [*self.messages, Message.user(prompt)]
        self.added = []
        self._turns_left = self.agent.max_iterations
        self._aloud = aloud
        try:
            yield
        finally:
            self.messages, self.added, self._turns_left, self._aloud = kept

    def stop(self) -> None:
        """A model call is cut off. A tool call gets to its end, so that its outcome is known."""
        self.run.ledger.stopped = True
        if self._interrupt and not self._interrupt.expired():
            self._interrupt.reschedule(0)

    async def _tell(self, event: AgentEvent) -> None:
        """Every event leaves the loop here, to the caller's progress and to the reader."""
        if (progress := progress_of(event)) and not self.run.steps.replaying:
            self.run.report(f"{self.run.name}: {progress}")
        if self._listener:
            await self._listener.hear(event)

    async def check_price(self, model: Model) -> None:
        """Under a budget, refuses a model whose price is not known."""
        for ledger in self.run.ledger.outward():
            if ledger.budget_usd is not None and not await model.priced():
                raise BudgetError.unpriced(ledger.name, model.name)

    def _request(self, messages: list[Message], tools: Sequence[Json] = (), **more: Any) -> Request:
        agent = self.agent
        more.setdefault("max_tokens", agent.max_tokens)
        return Request(messages, tools, temperature=agent.temperature, effort=agent.effort, extra=agent.extra, **more)

    async def _ask_to_fit(self, tools: bool) -> Json:
        schema = self.output.schema if self.output and self._aloud else None
        for squeezes_left in range(_SQUEEZES, -1, -1):
            offered = await self.calls.tools()
            choice: ToolChoice = "auto"
            if offered:
                choice = self._tool_choice if tools else "none"
            request = self._request(self.messages[:], offered, output_schema=schema, tool_choice=choice)
            outcome = await self._ask(self.model, request, aloud=self._aloud)
            if "too_long" not in outcome:
                return outcome
            squeeze = Compaction(max(tokens_of(self.messages) // 2, 1))
            if not (squeezes_left and await self._compact(squeeze.before_turn)):
                break
        raise ContextTooLong(outcome["too_long"])

    async def _compact(self, shorten: Callable[[list[Message], "Loop"], Awaitable[list[Message]]]) -> bool:
        before = self.messages
        self.messages = await shorten(before, self)
        if self.messages is before or self.messages == before:
            return False
        event = Compacted(tokens_of(before), tokens_of(self.messages), **self._whose)
        await hooks.notify("on_compaction", self.hooks, self.run.context, event)
        await self._tell(event)
        return True

    async def _ask(self, model: Model, request: Request, *, aloud: bool) -> Json:
        if self.run.ledger.is_stopped:
            raise Stopped
        self._asked_afresh = not self.run.steps.replaying
        try:
            async with asyncio.timeout(None) as self._interrupt:
                return await self.run.step(
                    "model", model.name, lambda: self._outcome(model, request, aloud), repeatable=True
                )
        except TimeoutError:
            if self._interrupt and self._interrupt.expired():
                raise Stopped from None
            raise
        finally:
            self._interrupt = None

    async def _outcome(self, model: Model, request: Request, aloud: bool) -> Json:
        """All that a replay needs of a model call, so that hooks and readers meet each call once."""
        heard = aloud and self._listener and self._listener.pieces
        if self._partials:
            self._partials.start_over()
        # Text that a hook may yet change must not get out first.
        streamed = heard and not any(hooks.at("after_model", self.hooks))
        if self.hooks:
            request = await hooks.pass_through("before_model", self.hooks, self.run.context, request)
        try:
            response = await (self._stream(request) if streamed else model.respond(request))
        except ContextTooLong as error:
            return {"too_long": str(error), "cost_usd": 0.0}
        if self.hooks:
            try:
                changed = await hooks.pass_through("after_model", self.hooks, self.run.context, response)
            except BaseException:
                note_unanswered(response.model or model.name, response.usage, response.cost_usd)
                raise
            if changed.message != response.message:
                response = replace(response, message=replace(changed.message, raw=None))
        if heard and not streamed:
            for piece in response.message.deltas():
                await self._say(piece)
        if heard:
            await self._tell_partial("", last=True)
        # Which calls run side by side must not hang on the catalog at the time of a replay.
        return {**response.to_json(), "reading": [self.calls.reads(call) for call in response.message.tool_calls]}

    async def _say(self, piece: Delta) -> None:
        if piece.text and piece.kind == "text":
            await self._tell(Text(piece.text, **self._whose))
            if self._partials:
                await self._tell_partial(piece.text)
        elif piece.text and piece.kind != "tool_call":
            await self._tell(Thinking(piece.text, **self._whose))

    async def _tell_partial(self, text: str, *, last: bool = False) -> None:
        if self._partials and (value := self._partials.after(text, last=last)) is not None:
            await self._tell(Partial(value, **self._whose))

    async def _stream(self, request: Request) -> Response:
        kinds = set()
        try:
            async with contextlib.aclosing(self.model.stream(request)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Response):
                        return piece
                    kinds.add(piece.kind)
                    await self._say(piece)
        except ModelError as error:
            if kinds != {"tool_call"} or not error.transient:
                raise
            # The reader has seen nothing of this turn, so it can be asked for again, with retries and fallback.
            response = await self.model.respond(request)
            for piece in response.message.deltas():
                await self._say(piece)
            return response
        raise ModelError(f"The stream of {self.model.name} ended without a response.")
