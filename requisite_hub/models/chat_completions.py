"""The Chat Completions API, which OpenAI defined and most other hosts copy."""

from collections.abc import Sequence
from typing import Any

import openai

from requisite_hub.core.codec import Json, Raw, encode
from requisite_hub.models.messages import Message, Model, ModelError, Request, Response, ToolCall


class ChatCompletions(Model):
    def __init__(self, name: str, base_url: str, api_key: str | None) -> None:
        self.name = name
        # Always a key of our choosing: given none, the SDK would send OPENAI_API_KEY to this host.
        self._client = openai.AsyncOpenAI(base_url=base_url, api_key=api_key or "none")
        self._tools: tuple[Sequence[Json], Raw] | None = None

    async def respond(self, request: Request) -> Response:
        body: Json = {"model": self.name, "messages": [_wire(message) for message in request.messages]}
        if request.tools:
            if self._tools is None or self._tools[0] is not request.tools:
                self._tools = request.tools, Raw(encode([_function(tool) for tool in request.tools]))
            body["tools"] = self._tools[1]
        try:
            answer: Any = await self._client.post("/chat/completions", content=encode(body), cast_to=object)
            message = answer["choices"][0]["message"]
        except (openai.OpenAIError, LookupError, TypeError) as error:
            raise ModelError(f"Model {self.name} at {self._client.base_url} failed: {error}") from error
        calls = (
            ToolCall(c["id"], c["function"]["name"], c["function"]["arguments"])
            for c in message.get("tool_calls") or ()
        )
        return Response(Message("assistant", message.get("content") or "", tuple(calls)))


def _function(tool: Json) -> Json:
    function = {"name": tool["name"], "description": tool.get("description") or "", "parameters": tool["inputSchema"]}
    return {"type": "function", "function": function}


def _wire(message: Message) -> Json:
    wire: Json = {"role": message.role, "content": message.content}
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        wire["tool_call_id"] = message.tool_call_id
    return wire
