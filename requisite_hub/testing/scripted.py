"""A model that follows a script, so that agents can be tested with no key and no network."""

import inspect
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import replace

from requisite_hub._runtime.codec import to_text
from requisite_hub.models.errors import ModelError
from requisite_hub.models.messages import Delta, Message, Model, Request, Response, ToolCall, Usage

Turn = str | ToolCall | Sequence[ToolCall] | Response | Exception
_USAGE = Usage(input_tokens=10, output_tokens=5)


def call(tool: str, /, **arguments: object) -> ToolCall:
    """A turn in which the model asks for a tool."""
    return ToolCall("", tool, to_text(arguments))


class ScriptedModel(Model):
    """Each turn is an answer, one or several `call`s, an error to raise, or a function of the request that gives one.

    `{result}` in an answer stands for the last message's text. The script starts over with each user message, so one
    model can serve many runs at once; with `once=True` it is read straight through instead.
    """

    name = "scripted"

    def __init__(
        self,
        *turns: Turn | Callable[[Request], Turn | Awaitable[Turn]],
        once: bool = False,
        usage: Usage = _USAGE,
        cost_usd: float | None = 0.0,
    ) -> None:
        """Each turn reports `usage` and `cost_usd`. A cost of None stands for a model with no known price."""
        self._turns = turns
        self._once = once
        self._usage = usage
        self._cost_usd = cost_usd
        self.requests: list[Request] = []
        """All that it was sent."""

    async def priced(self) -> bool:
        return self._cost_usd is not None

    async def respond(self, request: Request) -> Response:
        messages = list(request.messages)
        start = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
        taken = len(self.requests) if self._once else sum(message.role == "assistant" for message in messages[start:])
        self.requests.append(replace(request, messages=messages))
        if taken >= len(self._turns):
            raise ModelError(f"The script has {len(self._turns)} turns, and the agent asked for another.")
        written = self._turns[taken]
        given = written(request) if callable(written) else written
        turn = await given if inspect.isawaitable(given) else given
        if isinstance(turn, Exception):
            raise turn
        if isinstance(turn, Response):
            return turn
        if isinstance(turn, str):
            answer = Message("assistant", turn.replace("{result}", messages[-1].content))
            return Response(answer, self._usage, self._cost_usd, self.name)
        calls = [turn] if isinstance(turn, ToolCall) else turn
        numbered = tuple(replace(wanted, id=f"call{len(messages)}-{index}") for index, wanted in enumerate(calls))
        return Response(Message("assistant", tool_calls=numbered), self._usage, self._cost_usd, self.name, "tool_calls")

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        """A word at a time."""
        async for piece in super().stream(request):
            if isinstance(piece, Delta) and piece.kind == "text":
                for word in re.findall(r"\S+\s*|\s+", piece.text):
                    yield Delta("text", word)
            else:
                yield piece
