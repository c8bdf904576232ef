"""A model that follows a script, so that agents can be tested with no key and no network."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from requisite_hub.core.codec import to_text
from requisite_hub.models.messages import Message, Model, ModelError, Request, Response, ToolCall

Turn = str | ToolCall | Sequence[ToolCall]


def call(tool: str, /, **arguments: object) -> ToolCall:
    """A turn in which the model asks for a tool."""
    return ToolCall("", tool, to_text(arguments))


class ScriptedModel(Model):
    """Each turn is an answer, one or several `call`s, or a function of the request that returns one of those.

    The script starts over with each user message. `{result}` in an answer stands for the last message's text.
    """

    name = "scripted"

    def __init__(self, *turns: Turn | Callable[[Request], Turn]) -> None:
        self._turns = turns
        self.requests: list[Request] = []
        """All that it was sent."""

    async def respond(self, request: Request) -> Response:
        messages = list(request.messages)
        self.requests.append(replace(request, messages=messages))
        start = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
        taken = sum(message.role == "assistant" for message in messages[start:])
        if taken >= len(self._turns):
            raise ModelError(f"The script has {len(self._turns)} turns, and the agent asked for another.")
        written = self._turns[taken]
        turn = written(request) if callable(written) else written
        if isinstance(turn, str):
            return Response(Message("assistant", turn.replace("{result}", messages[-1].content)))
        calls = [turn] if isinstance(turn, ToolCall) else turn
        numbered = (replace(wanted, id=f"call{len(messages)}-{index}") for index, wanted in enumerate(calls))
        return Response(Message("assistant", tool_calls=tuple(numbered)))
