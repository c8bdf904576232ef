"""The Chat Completions API, which OpenAI defined and most other hosts copy."""

import contextlib
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any

from requisite_hub._runtime.codec import Json, decode, encode, to_text
from requisite_hub.models.adapter import (
    Assembly,
    Turn,
    arguments_of,
    joined,
    present,
    result_text,
    schema_in_words,
)
from requisite_hub.models.errors import ModelError
from requisite_hub.models.failures import failure
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Delta, Image, Message, Request, Response, StopReason, ToolCall, Usage
from requisite_hub.models.openai_client import OpenAIAdapter
from requisite_hub.models.schema_compatibility import fit_id, fit_name, strict_schema

_ANY_ID, _SHORT_ID = re.compile(r".{1,40}"), re.compile(r"[A-Za-z0-9]{9}")
_STOPS: dict[str, StopReason] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_REPLAYED = ("reasoning_details", "reasoning_content")
_strict = ByIdentity(strict_schema)


def _words(message: Json) -> tuple[str, str]:
    """The text and thinking of a message or a delta."""
    content, thinking = message.get("content") or "", message.get("reasoning") or message.get("reasoning_content") or ""
    if isinstance(content, list):  # Mistral's reasoning models write parts.
        thinking = "".join(inner.get("text", "") for part in content for inner in part.get("thinking", ()))
        content = "".join(part.get("text", "") for part in content)
    return content + (message.get("refusal") or ""), thinking


class _Chunks(Assembly):
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {"content": [], "reasoning": [], "reasoning_content": []}
        self._calls: list[Json] = []
        self._places: dict[int | None, int] = {}
        self._details: list[list[Json]] = []
        self._choice: Json = {}
        self._usage: Json | None = None
        self._refused = False

    def feed(self, event: Json) -> Iterator[Delta]:
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("finish_reason"):
                self._choice = choice
            delta = choice.get("delta") or {}
            text, thinking = _words(delta)
            if thinking:
                self._texts["reasoning_content" if delta.get("reasoning_content") else "reasoning"].append(thinking)
                yield Delta("thinking", thinking)
            if text:
                self._texts["content"].append(text)
                self._refused |= bool(delta.get("refusal"))
                yield Delta("text", text)
            for detail in delta.get("reasoning_details") or ():
                last = self._details[-1][-1] if self._details else {}
                if "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")) or not last:
                    self._details.append([])
                self._details[-1].append(detail)
            for fragment in delta.get("tool_calls") or ():
                yield self._call(fragment)

    def _call(self, fragment: Json) -> Delta:
        function, call_id = fragment.get("function") or {}, fragment.get("id") or ""
        place = self._places.get(fragment.get("index"))
        # Some hosts give each call the same index, or none, so a new id also starts a call.
        if place is None or (function.get("name") and call_id and call_id != self._calls[place]["id"]):
            place = self._places[fragment.get("index")] = len(self._calls)
            self._calls.append({**fragment, "id": call_id, "function": {"name": "", "arguments": []}})
        call = self._calls[place]
        name = "" if call["function"]["name"] else function.get("name") or ""
        call["function"]["name"] += name
        call["function"]["arguments"].append(piece := to_text(function.get("arguments") or ""))
        return Delta("tool_call", piece, place, call["id"] if name else "", name)

    def answer(self) -> Json | None:
        if not self._choice:
            return None
        message: Json = {key: "".join(pieces) for key, pieces in self._texts.items()}
        for call in self._calls:
            call["function"]["arguments"] = "".join(call["function"]["arguments"])
        message.update(tool_calls=self._calls, reasoning_details=[_one_detail(run) for run in self._details])
        if self._refused:
            message["refusal"] = message.pop("content")
        return {"choices": [{**self._choice, "message": message}], "usage": self._usage}


def _one_detail(pieces: list[Json]) -> Json:
    """A signature covers the whole text, so the pieces go back as one."""
    whole = {key: value for piece in pieces for key, value in piece.items() if value not in (None, "")}
    return whole | {key: "".join(p.get(key) or "" for p in pieces) for key in ("text", "summary") if key in whole}


class ChatCompletions(OpenAIAdapter):
    wire, path, assembly = "chat", "/chat/completions", _Chunks

    async def respond(self, request: Request) -> Response:
        try:
            return await super().respond(request)
        except ModelError as error:
            return self._rejected_call(request, error)

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        calling = False
        try:
            async with contextlib.aclosing(super().stream(request)) as items:
                async for item in items:
                    calling = calling or (isinstance(item, Delta) and item.kind == "tool_call")
                    yield item
        except ModelError as error:
            if calling:
                raise
            response = self._rejected_call(request, error)
            for delta in response.message.deltas():
                yield delta
            yield response

    def _rejected_call(self, request: Request, error: ModelError) -> Response:
        """Groq fails the request when a call's arguments are wrong. As a call, the model gets to mend them."""
        try:
            written = decode(error.details["failed_generation"])
            function = {"name": written["name"], "arguments": written["arguments"]}
        except (LookupError, TypeError, ValueError):
            function = {}
        if error.details.get("code") != "tool_use_failed" or not isinstance(function.get("name"), str):
            raise error
        return self._response(
            request, Turn("", "", [ToolCall("", function["name"], to_text(function["arguments"]))], Usage())
        )

    def body(self, request: Request, stream: bool) -> Json:
        quirks, messages, schema = self.endpoint.settings.quirks, request.messages, request.output_schema
        body = present(temperature=request.temperature, reasoning_effort=request.effort)
        if schema and request.tools:
            # Many hosts refuse a format beside tools, or enforce it so that no call can be written.
            first = messages[0].content + "\n\n" if messages and messages[0].role == "system" else ""
            messages = [Message.system(first + schema_in_words(schema)), *messages[bool(first) :]]
        elif schema:
            strict = _strict(schema)
            shape = {"name": "answer", "schema": strict or schema, "strict": bool(strict)}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if request.max_tokens:
            body["max_completion_tokens" if "max_completion_tokens" in quirks else "max_tokens"] = request.max_tokens
        if request.tools and request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        if stream and "no_stream_options" not in quirks:
            body["stream_options"] = {"include_usage": True}
        if self.endpoint.asks_for_cache:
            body["cache_control"] = {"type": "ephemeral"}
        return {"model": self.endpoint.model, "messages": joined(self._history(messages)), **body}

    def _history(self, messages: Sequence[Message]) -> list[bytes]:
        """A tool's result is text alone, so its images follow the turn's last result, as a user's message."""
        pieces = self.pieces(messages)
        for index in [index for index, message in enumerate(messages) if message.images and message.role == "tool"]:
            last = index
            while last + 1 < len(messages) and messages[last + 1].role == "tool":
                last += 1
            shown = _parts(
                f"The images in the result of call {self._id(messages[index].tool_call_id)}:", messages[index].images
            )
            pieces[last] += b"," + encode({"role": "user", "content": shown})
        return pieces

    def _id(self, call_id: str | None) -> str:
        return fit_id(call_id, _SHORT_ID if "short_call_ids" in self.endpoint.settings.quirks else _ANY_ID)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def items(self, message: Message, before: Iterator[Message]) -> list[Json]:
        if message.role == "tool":
            return [{"role": "tool", "tool_call_id": self._id(message.tool_call_id), "content": result_text(message)}]
        replay = dict(self.replay(message) or {})
        extras = replay.pop("extra_content", {})
        item: Json = {"role": message.role, "content": message.content, **replay}
        if message.images and message.role == "user":
            item["content"] = _parts(message.content, message.images)
        if message.tool_calls:
            item["content"] = message.content or None
            item["tool_calls"] = [
                {
                    "id": self._id(call.id),
                    "type": "function",
                    "function": {
                        "name": fit_name(call.name),
                        "arguments": call.arguments if arguments_of(call) else "{}",
                    },
                    **present(extra_content=extras.get(call.id)),
                }
                for call in message.tool_calls
            ]
        return [item]

    def read(self, answer: Json) -> Turn:
        choice = answer["choices"][0]
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise failure(self.endpoint, choice.get("error") or "it stopped with an error")
        message, usage = choice["message"], answer.get("usage") or {}
        written = message.get("tool_calls") or ()
        calls = [
            ToolCall(call.get("id") or "", call["function"]["name"], to_text(call["function"].get("arguments") or ""))
            for call in written
        ]
        replay = {key: message[key] for key in _REPLAYED if message.get(key)}
        if extras := {call["id"]: call["extra_content"] for call in written if call.get("extra_content")}:
            replay["extra_content"] = extras  # Gemini's signatures, where a host passes them on.
        sent, made = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
        counted = Usage(
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
            sent.get("cached_tokens") or 0,
            sent.get("cache_write_tokens") or 0,
            made.get("reasoning_tokens") or 0,
        )
        # OpenRouter and Requesty say what they charged. With the user's own key upstream, that is only their fee.
        cost = usage.get("cost") if isinstance(usage.get("cost"), int | float) and not usage.get("is_byok") else None
        stop = "refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"))
        return Turn(*_words(message), calls, counted, stop, replay, cost)


def _parts(text: str, images: Sequence[Image]) -> list[Any]:
    shown = [{"type": "image_url", "image_url": {"url": image.as_url()}} for image in images]
    return [{"type": "text", "text": text}, *shown] if text else shown
