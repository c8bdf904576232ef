"""Anthropic's Messages API."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence

import anthropic
import httpx2

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.models.adapter import (
    Adapter,
    Assembly,
    Turn,
    arguments_of,
    joined,
    leading_system,
    present,
    schema_in_words,
)
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.errors import OutputError
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Delta, Image, Message, Request, StopReason, ToolCall, Usage
from requisite_hub.models.schema_compatibility import fit_id, fit_name, strict_schema

MAX_TOKENS = 16384
"""The API has no default."""
_ID = re.compile(r"[A-Za-z0-9_-]+")
_STOPS: dict[str, StopReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


@ByIdentity
def _enforceable(schema: Json) -> Json | None:
    """The SDK's transform would turn a map of free keys into an empty object, so it gets only closed schemas."""
    return anthropic.transform_schema(strict) if (strict := strict_schema(schema)) else None


class _Events(Assembly):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._places: dict[int, int] = {}
        self._message: Json = {"usage": {}}
        self._ended = False

    def feed(self, event: Json) -> Iterator[Delta]:
        match event.get("type"):
            case "content_block_delta" if key := _PIECES.get(event["delta"]["type"]):
                index, piece = event["index"], event["delta"][key]
                self._pieces.setdefault((index, key), []).append(piece)
                if key in ("text", "thinking"):
                    yield Delta("text" if key == "text" else "thinking", piece)
                elif index in self._places:
                    yield Delta("tool_call", piece, self._places[index])
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                if block["type"] == "tool_use":
                    place = self._places[event["index"]] = len(self._places)
                    yield Delta("tool_call", "", place, block["id"], block["name"])
            case "message_start":
                self._message["usage"] = event["message"].get("usage") or {}
            case "message_delta":
                self._message["stop_reason"] = event["delta"].get("stop_reason")
                self._message["usage"] |= present(**event.get("usage") or {})
            case "message_stop":
                self._ended = True

    def answer(self) -> Json | None:
        for (index, key), pieces in self._pieces.items():
            self._blocks[index][key] = (self._blocks[index].get(key) or "") + "".join(pieces)
        return {**self._message, "content": list(self._blocks.values())} if self._ended else None


class AnthropicMessages(Adapter):
    wire, assembly = "anthropic", _Events
    connection_error = anthropic.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        # Always a key of our choosing: given none, the SDK would look for Anthropic's own.
        key, bearer = endpoint.api_key or "none", "bearer" in endpoint.settings.quirks
        self._client = anthropic.AsyncAnthropic(
            base_url=endpoint.base_url,
            api_key=None if bearer else key,
            auth_token=key if bearer else None,
            default_headers=endpoint.headers,
            http_client=self.http,
            timeout=self.timeout,
            max_retries=0,
            open_telemetry=False,
        )
        if "ANTHROPIC_API_KEY" not in endpoint.settings.key_variables:
            self._client._custom_headers = endpoint.headers  # Not those of ANTHROPIC_CUSTOM_HEADERS.

    async def send(self, body: bytes) -> httpx2.Response:
        try:
            stream = await self._client.post(
                "/v1/messages", content=body, cast_to=object, stream=True, stream_cls=anthropic.AsyncStream[object]
            )
        except anthropic.APIStatusError as error:
            return error.response
        return stream.response

    def body(self, request: Request, stream: bool) -> Json:
        system, messages = leading_system(request.messages)
        output = present(effort=request.effort)
        if schema := request.output_schema:
            if enforceable := _enforceable(schema):
                output["format"] = {"type": "json_schema", "schema": enforceable}
            else:
                system.append(schema_in_words(schema))
        choice = {"none": {"type": "none"}, "required": {"type": "any"}}.get(request.tool_choice)
        return present(
            model=self.endpoint.model,
            max_tokens=request.max_tokens or MAX_TOKENS,
            system="\n\n".join(system) or None,
            messages=joined(self._turns(messages)),
            temperature=request.temperature,
            thinking={"type": "adaptive", "display": "summarized"} if request.effort else None,
            output_config=output,
            tool_choice=choice if request.tools else None,
            cache_control={"type": "ephemeral"} if self.endpoint.asks_for_cache else None,
        )

    def _turns(self, messages: Sequence[Message]) -> list[bytes]:
        """Neighbours of one side make one turn: all results of a turn's calls must come together."""
        blocks = [
            (m.role == "assistant", piece) for m, piece in zip(messages, self.pieces(messages), strict=True) if piece
        ]
        return [
            b'{"role":"%b","content":[%b]}' % (b"assistant" if own else b"user", b",".join([piece for _, piece in run]))
            for own, run in itertools.groupby(blocks, key=operator.itemgetter(0))
        ]

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def items(self, message: Message, before: Iterator[Message]) -> list[Json]:
        if replay := self.replay(message):
            return list(replay)
        # The API refuses a blank text block.
        blocks = [{"type": "text", "text": message.content}] * bool(message.content.strip())
        content: list[Json] = [*blocks, *map(_image, message.images)]
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": fit_id(message.tool_call_id, _ID)}
            if message.is_error and not content:
                content = [{"type": "text", "text": "Error"}]
            return [result | present(content=content or None, is_error=message.is_error or None)]
        return content + [
            {"type": "tool_use", "id": fit_id(call.id, _ID), "name": fit_name(call.name), "input": arguments_of(call)}
            for call in message.tool_calls
        ]

    def read(self, answer: Json) -> Turn:
        blocks, usage, stop = answer["content"], answer.get("usage") or {}, _STOPS.get(answer.get("stop_reason") or "")
        if answer.get("stop_reason") == "schema_enforcement_failed":
            raise OutputError(f"{self.name} could not keep to the schema, so its answer was discarded. Try again.")
        calls = []
        for block in blocks:
            streamed = block.pop("partial_json", None)
            if streamed:
                block["input"] = arguments_of(ToolCall("", "", streamed))
            if block["type"] == "tool_use":
                arguments = streamed or to_text(block["input"])
                if stop == "length" and block is blocks[-1] and not streamed:
                    arguments = arguments[:-1]  # The API closed arguments that were cut off. They must not be run.
                calls.append(ToolCall(block["id"], block["name"], arguments))
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        thought = (usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0
        counted = Usage(
            (usage.get("input_tokens") or 0) + read + written, usage.get("output_tokens") or 0, read, written, thought
        )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        thinking = "\n\n".join(block["thinking"] for block in blocks if block.get("thinking"))
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        special = any(block["type"] not in ("text", "tool_use") for block in kept) and (text or calls)
        paused = answer.get("stop_reason") == "pause_turn" and not calls
        return Turn(text, thinking, calls, counted, stop, kept if special or paused else None, paused=paused)


def _image(image: Image) -> Json:
    if image.url:
        return {"type": "image", "source": {"type": "url", "url": image.url}}
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}
