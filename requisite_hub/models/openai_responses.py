"""OpenAI's Responses API, with nothing stored at OpenAI."""

import re
from collections.abc import Iterator
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.models.failures import failure
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Delta, File, Message, Request, StopReason, ToolCall, Usage
from requisite_hub.models.openai_client import OpenAIAdapter
from requisite_hub.models.schema_compatibility import fit_id, fit_name, strict_schema
from requisite_hub.models.turns import Assembly, Turn, arguments_of, joined, present, result_text
from requisite_hub.models.writer import Writer

_ID = re.compile(r".{1,64}")
_strict = ByIdentity(strict_schema)


class _Events(Assembly):
    def __init__(self) -> None:
        self._places: dict[object, int] = {}
        self._unwritten: set[int] = set()
        self._items: list[Json] = []
        self._answer: Json | None = None

    def feed(self, event: Json) -> Iterator[Delta]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                yield Delta("text", event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                yield Delta("thinking", event["delta"])
            case "response.output_item.added" if (item := event["item"])["type"] == "function_call":
                place = self._places[event.get("output_index", item["call_id"])] = len(self._places)
                if not item.get("arguments"):
                    self._unwritten.add(place)
                yield Delta("tool_call", item.get("arguments") or "", place, item["call_id"], item["name"])
            case "response.function_call_arguments.delta":
                self._unwritten.discard(place := self._place(event))
                yield Delta("tool_call", event["delta"], place)
            case "response.output_item.done":
                self._items.append(item := event["item"])
                # LM Studio sends a call's arguments only here.
                if item["type"] == "function_call" and (place := self._place(event)) in self._unwritten:
                    self._unwritten.discard(place)
                    yield Delta("tool_call", item.get("arguments") or "", place)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._answer = {**event["response"], "output": event["response"].get("output") or self._items}

    def _place(self, event: Json) -> int:
        # llama.cpp gives no index, and writes one call at a time.
        return self._places.get(event.get("output_index"), len(self._places) - 1)

    def answer(self) -> Json | None:
        return self._answer


class _ResponsesWriter(Writer):
    wire = "responses"

    def body(self, request: Request, pieces: list[bytes], stream: bool) -> Json:
        body: Json = {"model": self.endpoint.model, "input": joined(pieces), "store": False}
        if self.profile.encrypted_reasoning:
            body["include"] = ["reasoning.encrypted_content"]
        body |= present(temperature=request.temperature, max_output_tokens=request.max_tokens)
        if request.effort:
            body["reasoning"] = {"effort": request.effort}
            if request.effort != "none" and self.profile.reasoning_summary:
                body["reasoning"]["summary"] = "auto"
        if schema := request.output_schema:
            strict = _strict(schema)
            shape = {"type": "json_schema", "name": "answer", "schema": strict or schema, "strict": bool(strict)}
            body["text"] = {"format": shape}
        if request.tools and request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
        return body

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def items(self, message: Message, replay: Any, before: Iterator[Message]) -> list[Json]:
        if replay:
            return list(replay)
        content: str | list[Json] = result_text(message)
        if message.images or message.files:
            parts: list[Json] = [{"type": "input_text", "text": content}] if content else []
            parts += [{"type": "input_image", "image_url": one.as_url(), "detail": "auto"} for one in message.images]
            content = [*parts, *map(_file, message.files)]
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": fit_id(message.tool_call_id, _ID), "output": content}]
        calls: list[Json] = [
            {
                "type": "function_call",
                "call_id": fit_id(call.id, _ID),
                "name": fit_name(call.name),
                "arguments": call.arguments if arguments_of(call) else "{}",
            }
            for call in message.tool_calls
        ]
        return calls if calls and not content else [{"role": message.role, "content": content}, *calls]


def _file(file: File) -> Json:
    if file.url:
        return {"type": "input_file", "file_url": file.url}
    return {"type": "input_file", "file_data": file.as_url(), "filename": file.filename}


class OpenAIResponses(OpenAIAdapter):
    path = "/responses"
    writes = _ResponsesWriter
    assembly = _Events

    def read(self, answer: Json) -> Turn:
        if answer.get("error") or answer.get("status") in ("failed", "cancelled", "queued", "in_progress"):
            raise failure(self.endpoint, answer.get("error") or f"its status is {answer['status']}")
        output = answer["output"]
        usage = answer.get("usage") or {}
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        thoughts = [
            part["text"]
            for item in output
            if item["type"] == "reasoning"
            for part in item.get("summary") or item.get("content") or ()
        ]
        calls = [ToolCall(i["call_id"], i["name"], i["arguments"]) for i in output if i["type"] == "function_call"]
        sent = usage.get("input_tokens_details") or {}
        counted = Usage(
            usage.get("input_tokens") or 0,
            usage.get("output_tokens") or 0,
            sent.get("cached_tokens") or 0,
            sent.get("cache_write_tokens") or 0,
            (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
        )
        stop: StopReason | None = None
        reason = (answer.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            stop = "refusal"
        elif answer.get("status") == "incomplete":
            stop = "length"
        # Unstored reasoning can only go back with its content, and with the item that it led to.
        kept = [i for i in output if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
        while kept and kept[-1]["type"] == "reasoning":
            kept.pop()
        special = any(item["type"] == "reasoning" or item.get("phase") for item in kept)
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        return Turn(text, "\n\n".join(thoughts), calls, counted, stop, kept if special else None)
