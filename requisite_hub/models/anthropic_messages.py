"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import anthropic
import httpx2
from anthropic._constants import ANTHROPIC_API_VERSION

from requisite_hub._runtime.codec import Json, Raw, encode, to_text
from requisite_hub.models.adapter import Adapter
from requisite_hub.models.anthropic_client import anthropic_client, path_of
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.errors import OutputError, UnsupportedOption
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Delta, File, Image, Message, Request, StopReason, ToolCall, Usage
from requisite_hub.models.schema_compatibility import fit_id, fit_name, is_recursive, strict_schema
from requisite_hub.models.turns import Assembly, Turn, arguments_of, leading_system, present
from requisite_hub.models.writer import Writer

MAX_TOKENS = 16384
"""The API has no default."""
_BUDGETS = {"low": 2048, "medium": 6144, "high": 12288}
"""Tokens of thinking for each effort, on models from before adaptive thinking."""
_LEAST_BUDGET = 1024
_USER_TURN = b'{"role":"user","content":['
_ASSISTANT_TURN = b'{"role":"assistant","content":['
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
def _enforceable(schema: Json) -> tuple[Json | None, int]:
    """Returns the schema as the API takes it, if it can, and how many unions that has."""
    # The SDK's transform would turn a map of free keys into an empty object, so it gets only closed schemas.
    strict = strict_schema(schema)
    if strict is None or is_recursive(strict):
        return None, 0
    return anthropic.transform_schema(strict), encode(strict).count(b'"anyOf":')


class _Events(Assembly):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._places: dict[int, int] = {}
        self._message: Json = {"usage": {}}
        self._id: str | None = None
        self._spliced = False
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
                yield from self._start(event["index"], event["content_block"])
            case "message_start":
                message = event["message"]
                self._message = {"usage": message.get("usage") or {}, "stop_reason": message.get("stop_reason")}
                # A gateway may splice a second try into a stream, whose blocks must not join those of the first.
                self._spliced |= bool(self._blocks) and message.get("id") != self._id
                self._id = message.get("id")
                # A call that the provider's own code makes comes whole, here or at the start of its block.
                for index, block in enumerate(message.get("content") or ()):
                    yield from self._start(index, block)
            case "message_delta":
                self._message["stop_reason"] = event["delta"].get("stop_reason")
                self._message["usage"] |= present(**event.get("usage") or {})
            case "message_stop":
                self._ended = True

    def _start(self, index: int, block: Json) -> Iterator[Delta]:
        self._blocks[index] = block
        if block["type"] == "tool_use":
            place = self._places[index] = len(self._places)
            yield Delta("tool_call", to_text(block.get("input") or ""), place, block["id"], block["name"])
        elif block["type"] in ("text", "thinking"):
            yield Delta(block["type"], block.get(block["type"]) or "")

    def answer(self) -> Json | None:
        if self._spliced or not self._ended:
            return None
        for (index, key), pieces in self._pieces.items():
            self._blocks[index][key] = (self._blocks[index].get(key) or "") + "".join(pieces)
        return {**self._message, "content": list(self._blocks.values())}


class _MessagesWriter(Writer):
    wire = "anthropic"

    def enforces(self, schema: Json, request: Request) -> bool:
        enforceable, unions = _enforceable(schema)
        most = self.profile.most_unions
        return enforceable is not None and (most is None or unions <= most)

    def without_reasoning(self, replay: Any) -> Any:
        return [block for block in replay if block["type"] not in ("thinking", "redacted_thinking")]

    def body(self, request: Request, pieces: list[bytes], stream: bool) -> Json:
        system, start = leading_system(request.messages)
        body: Json = {"max_tokens": request.max_tokens or MAX_TOKENS}
        if self.endpoint.settings.identity == "google":  # Vertex has the model in the path.
            body["anthropic_version"] = ANTHROPIC_API_VERSION
        else:
            body["model"] = self.endpoint.model
        if system:
            body["system"] = system
        body["messages"] = _turns(request.messages[start:], pieces[start:])
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.effort and self.profile.adaptive_thinking:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
            body["output_config"] = {"effort": request.effort}
        elif request.effort and request.effort != "none":
            body |= self._budget(request, request.effort, pieces)
        if schema := request.output_schema:
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": _enforceable(schema)[0]}
        if request.tools and request.tool_choice != "auto":
            body["tool_choice"] = {"type": "any" if request.tool_choice == "required" else "none"}
        if self.endpoint.asks_for_cache and self.profile.cache_control:
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def _budget(self, request: Request, effort: str, pieces: list[bytes]) -> Json:
        """Returns the keys that ask a model from before adaptive thinking to think."""
        budget = _BUDGETS.get(effort, _BUDGETS["high"])
        if request.max_tokens:
            if request.max_tokens <= _LEAST_BUDGET:
                raise UnsupportedOption(
                    f"{self.endpoint.name} needs more than {_LEAST_BUDGET} tokens to think. "
                    "Raise max_tokens, or leave effort out."
                )
            budget = max(min(budget, request.max_tokens // 2), _LEAST_BUDGET)
        # These models refuse to start thinking in a tool loop that began without, as one of another provider did.
        opening = b""
        for message, piece in zip(reversed(request.messages), reversed(pieces), strict=True):
            if message.role == "assistant":
                opening = piece
            elif message.role != "tool":
                break
        if opening and b'thinking"' not in opening:
            return {}
        thinking = {"type": "enabled", "budget_tokens": budget}
        return {"thinking": thinking, "max_tokens": request.max_tokens or MAX_TOKENS + budget}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def items(self, message: Message, replay: Any, before: Iterator[Message]) -> list[Json]:
        if replay:
            return list(replay)
        content = [_attached("document", file) for file in message.files]
        if message.content.strip():  # The API refuses a blank text block.
            content.append({"type": "text", "text": message.content})
        content += [_attached("image", image) for image in message.images]
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": fit_id(message.tool_call_id, _ID)}
            if message.is_error and not content:
                content = [{"type": "text", "text": "Error"}]
            return [result | present(content=content or None, is_error=message.is_error or None)]
        return content + [
            {"type": "tool_use", "id": fit_id(call.id, _ID), "name": fit_name(call.name), "input": arguments_of(call)}
            for call in message.tool_calls
        ]


def _turns(messages: Sequence[Message], pieces: list[bytes]) -> Raw:
    """Neighbours of one side make one turn: all results of a turn's calls must come together."""
    parts: list[bytes] = []
    side = None
    for message, piece in zip(messages, pieces, strict=True):
        if not piece:
            continue
        opening = _ASSISTANT_TURN if message.role == "assistant" else _USER_TURN
        if opening is side:
            parts += b",", piece
        else:
            parts += b"]}," if side else b"", opening, piece
            side = opening
    return Raw(b"[%b]}]" % b"".join(parts) if parts else b"[]")


def _attached(kind: str, item: Image | File) -> Json:
    if item.url:
        return {"type": kind, "source": {"type": "url", "url": item.url}}
    return {"type": kind, "source": {"type": "base64", "media_type": item.media_type, "data": item.data}}


class AnthropicMessages(Adapter):
    writes = _MessagesWriter
    assembly = _Events
    connection_error = anthropic.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = anthropic_client(endpoint, http_client=self.http, timeout=self.timeout, max_retries=0)

    async def send(self, body: bytes, stream: bool) -> httpx2.Response:
        path = path_of(self._client, self.endpoint.model, stream)
        try:
            sent = await self._client.post(
                path, content=body, cast_to=object, stream=True, stream_cls=anthropic.AsyncStream[object]
            )
        except anthropic.APIStatusError as error:
            return error.response
        return sent.response

    def read(self, answer: Json) -> Turn:
        blocks = answer["content"]
        usage = answer.get("usage") or {}
        stop = _STOPS.get(answer.get("stop_reason") or "")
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
