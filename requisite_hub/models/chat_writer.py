"""Requests of the Chat Completions API, in the many dialects of the hosts that copy it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import File, Message, Request
from requisite_hub.models.requests import fit_attachments
from requisite_hub.models.schema_compatibility import fit_id, fit_name, strict_schema
from requisite_hub.models.turns import UNSIGNED, arguments_of, joined, result_text
from requisite_hub.models.writer import Writer

_ANY_ID = re.compile(r".{1,40}")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_BETWEEN = encode({"role": "assistant", "content": "I have the results."})
_strict = ByIdentity(strict_schema)


class ChatWriter(Writer):
    wire = "chat"
    one_model = True

    def enforces(self, schema: Json, request: Request) -> bool:
        # Many hosts refuse a format beside tools, or enforce it so that no call can be written.
        return not request.tools

    def body(self, request: Request, pieces: list[bytes], stream: bool) -> Json:
        body: Json = {"model": self.endpoint.model, "messages": joined(self._history(request.messages, pieces))}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.effort:
            body["reasoning_effort"] = request.effort
        if schema := request.output_schema:
            strict = _strict(schema)
            shape = {"name": "answer", "schema": strict or schema, "strict": bool(strict)}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if request.max_tokens:
            body["max_completion_tokens" if self.profile.max_completion_tokens else "max_tokens"] = request.max_tokens
        if request.tools and request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        if stream and self.profile.stream_options:
            body["stream_options"] = {"include_usage": True}
        if self.endpoint.asks_for_cache and self.profile.cache_control:
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def _history(self, messages: Sequence[Message], pieces: list[bytes]) -> list[bytes]:
        """A tool's result is text alone, so its files follow the turn's last result, as a user's message."""
        if self.profile.user_after_tool and not [1 for message in messages if message.images or message.files]:
            return pieces
        turns: list[tuple[str, bytes]] = []
        held: list[tuple[str, bytes]] = []
        for index, message in enumerate(messages):
            if message.role != "tool":
                turns += held
                held = []
            elif (message.images or message.files) and (shown := self._files_of_result(messages, index)):
                held.append(("user", shown))
            if pieces[index]:
                turns.append((message.role, pieces[index]))
        history = []
        previous = ""
        for role, piece in turns + held:
            if previous == "tool" and role in ("user", "system") and not self.profile.user_after_tool:
                history.append(_BETWEEN)
            history.append(piece)
            previous = role
        return history

    def _files_of_result(self, messages: Sequence[Message], index: int) -> bytes:
        result = fit_attachments(messages, index, self.profile, self.endpoint.name)
        if not (result.images or result.files):
            return b""
        heading = f"The {'files' if result.files else 'images'} in the result of call {self._id(result.tool_call_id)}:"
        return encode({"role": "user", "content": self._parts(heading, result)})

    def _id(self, call_id: str | None) -> str:
        return fit_id(call_id, _SHORT_ID if self.profile.short_call_ids else _ANY_ID)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def items(self, message: Message, replay: Any, before: Iterator[Message]) -> list[Json]:
        if message.role == "tool":
            return [{"role": "tool", "tool_call_id": self._id(message.tool_call_id), "content": result_text(message)}]
        if message.role == "assistant":
            # Mistral and Kimi refuse a turn with nothing in it.
            return [self._answer(message, dict(replay or {}))] if message.content or message.tool_calls else []
        if message.images or message.files:
            return [{"role": message.role, "content": self._parts(message.content, message)}]
        return [{"role": message.role, "content": message.content}]

    def _answer(self, message: Message, replay: Json) -> Json:
        by_id = replay.pop("extra_content", {})  # As format 1 of stored conversations has them.
        extras = replay.pop("call_extras", None) or [by_id.get(call.id) for call in message.tool_calls]
        if "message_extra" in replay:
            replay["extra_content"] = replay.pop("message_extra")
        item: Json = {"role": "assistant", "content": message.content or None, **replay}
        if not self.profile.missing_reasoning_content:
            item.setdefault("reasoning_content", "")
        if extras and not any(extras) and self.profile.unsigned_calls != "as_is":
            extras = [{"google": {"thought_signature": UNSIGNED}}, *extras[1:]]
        for call, extra in zip(message.tool_calls, extras, strict=True):
            function = {"name": fit_name(call.name), "arguments": call.arguments if arguments_of(call) else "{}"}
            written = {"id": self._id(call.id), "type": "function", "function": function}
            if extra:
                written["extra_content"] = extra
            item.setdefault("tool_calls", []).append(written)
        return item

    def _parts(self, text: str, message: Message) -> list[Json]:
        parts: list[Json] = [{"type": "text", "text": text}] if text else []
        parts += [{"type": "image_url", "image_url": {"url": image.as_url()}} for image in message.images]
        return [*parts, *map(self._file, message.files)]

    def _file(self, file: File) -> Json:
        if file.kind == "audio":
            form = "mp3" if file.media_type == "audio/mpeg" else file.media_type.removeprefix("audio/")
            return {"type": "input_audio", "input_audio": {"data": file.data, "format": form}}
        if self.profile.pdf_part == "document_url":
            return {"type": "document_url", "document_url": file.as_url()}
        fields = {"filename": file.filename, "file_data": file.as_url()}
        if self.profile.pdf_part == "input_file":
            return {"type": "input_file", **fields}
        return {"type": "file", "file": fields}
