"""Messages, tools and stream chunks as dictionaries in OpenAI's shape, which much other code speaks."""

import functools
import secrets
import time
from collections.abc import Mapping
from typing import Any

from requisite_hub._runtime.codec import Json, decode, encode, to_text
from requisite_hub.errors import ConfigError, describe
from requisite_hub.models.messages import Delta, File, Image, Message, Role, StopReason, ToolCall, Usage

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_FINISH = {"end": "stop", "tool_calls": "tool_calls", "length": "length", "refusal": "content_filter"}


def message_of(given: Message | Mapping[str, Any]) -> Message:
    """From OpenAI's shape, or from what `Message.to_json` wrote."""
    if isinstance(given, Message):
        return given
    if not isinstance(given, Mapping) or given.get("role") not in tuple(_ROLES):
        raise ConfigError(f"{given!r:.80} is no message. Give a Message, or a dict with a role: {', '.join(_ROLES)}.")
    try:
        content = given.get("content") or ""
        images = [Image(**image) for image in given.get("images") or ()]
        files = [File(**file) for file in given.get("files") or ()]
        if not isinstance(content, str):
            content = _take_parts(content, images, files)
        calls = tuple(
            ToolCall(call["id"], (function := call.get("function", call))["name"], to_text(function["arguments"]))
            for call in given.get("tool_calls") or ()
        )
        call_id = given["tool_call_id"] if given["role"] == "tool" else None
    except (LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"The message {given!r:.80} is not in OpenAI's shape ({describe(error)}).") from error
    return Message(
        _ROLES[given["role"]],
        content,
        calls,
        call_id,
        is_error=bool(given.get("is_error")),
        images=tuple(images),
        thinking=given.get("thinking") or "",
        raw=given.get("raw"),
        files=tuple(files),
    )


def _take_parts(parts: list[Json], images: list[Image], files: list[File]) -> str:
    """Returns the text of some parts, and adds the others to the lists. No file is read from disk."""
    texts = []
    for part in parts:
        kind = part["type"]
        if kind not in ("text", "image_url", "file", "input_audio"):
            raise ConfigError(f"A message has a part of type {kind!r}. Give text, image_url, file or input_audio.")
        value = part[kind]
        if kind == "text":
            texts.append(value)
        elif kind == "image_url":
            images.append(Image.of_url(value if isinstance(value, str) else value["url"]))
        elif kind == "file":
            files.append(File.of(File.of_url(value["file_data"], value.get("filename") or "")))
        else:
            files.append(File(f"audio/{value['format']}", value["data"]))
    return "\n".join(texts)


def definition_of(tool: Json) -> Json:
    """An MCP tool definition, from one of those or one of OpenAI's. Equal tools give the same object."""
    return _definition(encode(tool))


@functools.lru_cache(1024)
def _definition(text: bytes) -> Json:
    tool = decode(text)
    function = tool.get("function", tool)
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ConfigError(f"The tool {tool!r:.80} has no name. Give a function, or an MCP or OpenAI tool definition.")
    schema = function.get("inputSchema") or function.get("parameters") or function.get("input_schema")
    return {"name": function["name"], "description": function.get("description"), "inputSchema": schema}


class Chunks:
    """Makes the `chat.completion.chunk`s of one answer."""

    def __init__(self, model: str) -> None:
        stamp = {"object": "chat.completion.chunk", "created": int(time.time()), "model": model}
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", **stamp}
        self._role = {"role": "assistant"}

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        delta, self._role = {**self._role, **delta}, {}
        return {**self._head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def piece(self, delta: Delta) -> Json:
        if delta.kind != "tool_call":
            return self._chunk({"content" if delta.kind == "text" else "reasoning_content": delta.text})
        call: Json = {"index": delta.index, "function": {"arguments": delta.text}}
        if delta.name:
            call.update(id=delta.id, type="function", function={"name": delta.name, "arguments": delta.text})
        return self._chunk({"tool_calls": [call]})

    def last(self, stop: StopReason, usage: Usage) -> Json:
        counts = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }
        return {**self._chunk({}, _FINISH[stop]), "usage": counts}
