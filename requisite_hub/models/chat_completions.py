"""The Chat Completions API, which OpenAI defined and most other hosts copy."""

from collections.abc import Iterator

from requisite_hub._runtime.codec import Json, decode, to_text
from requisite_hub.models.chat_writer import ChatWriter
from requisite_hub.models.errors import ModelError
from requisite_hub.models.failures import failure
from requisite_hub.models.messages import Delta, StopReason, ToolCall, Usage
from requisite_hub.models.openai_client import OpenAIAdapter
from requisite_hub.models.turns import Assembly, Turn

_STOPS: dict[str, StopReason] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "repetition": "length",
    "content_filter": "refusal",
    "sensitive": "refusal",
    "safety": "refusal",
    "recitation": "refusal",
    "refusal": "refusal",
}
"""OpenAI's words, those of Mistral, Z.ai and vLLM, and Claude's and Gemini's as gateways pass them on."""
_FAILURES = ("error", "abort", "network_error", "insufficient_system_resource")
_REPLAYED = ("reasoning_details", "reasoning_content", "thought_signature")
_TICKS_IN_A_DOLLAR = 1e10


def _words(message: Json) -> tuple[str, str]:
    """The text and thinking of a message or a delta."""
    content = message.get("content") or ""
    thinking = message.get("reasoning") or message.get("reasoning_content") or ""
    if isinstance(content, list):  # Mistral's reasoning models write parts.
        thinking = "".join(inner.get("text", "") for part in content for inner in part.get("thinking", ()))
        content = "".join(part.get("text", "") for part in content)
    if not thinking and (details := message.get("reasoning_details")):
        thinking = "".join(detail.get("text") or detail.get("summary") or "" for detail in details)
    return content + (message.get("refusal") or ""), thinking


class _Chunks(Assembly):
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {"content": [], "reasoning": [], "reasoning_content": []}
        self._calls: list[Json] = []
        self._places: dict[int | None, int] = {}
        self._details: list[list[Json]] = []
        self._signatures: Json = {}
        self._begun = False
        self._choice: Json = {}
        self._usage: Json | None = None
        self._refused = False

    def feed(self, event: Json) -> Iterator[Delta]:
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        for choice in (event.get("choices") or ())[:1]:
            self._begun = True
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
            for key in ("extra_content", "thought_signature"):
                if delta.get(key):
                    self._signatures[key] = delta[key]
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
        if fragment.get("extra_content"):
            call["extra_content"] = fragment["extra_content"]
        name = "" if call["function"]["name"] else function.get("name") or ""
        call["function"]["name"] += name
        call["function"]["arguments"].append(piece := to_text(function.get("arguments") or ""))
        return Delta("tool_call", piece, place, call["id"] if name else "", name)

    def answer(self) -> Json | None:
        # Snowflake never gives a reason for finishing.
        if not (self._choice or (self.done and self._begun)):
            return None
        message: Json = {key: "".join(pieces) for key, pieces in self._texts.items()} | self._signatures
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
    path = "/chat/completions"
    writes = ChatWriter
    assembly = _Chunks

    def rescue(self, error: ModelError) -> Turn | None:
        """Groq fails the request when a call's arguments are wrong. As a call, the model gets to mend them."""
        if error.details.get("code") != "tool_use_failed":
            return None
        try:
            written = decode(error.details["failed_generation"])
            call = ToolCall("", written["name"], to_text(written["arguments"]))
        except (LookupError, TypeError, ValueError):
            return None
        return Turn("", "", [call], Usage()) if isinstance(call.name, str) else None

    def read(self, answer: Json) -> Turn:
        choice = answer["choices"][0]
        finish = str(choice.get("finish_reason")).partition(":")[0].lower()  # Gemini adds its filter's name.
        if choice.get("error") or finish in _FAILURES:
            raise failure(self.endpoint, choice.get("error") or "it stopped with an error")
        message = choice["message"]
        written = message.get("tool_calls") or ()
        calls = [
            ToolCall(call.get("id") or "", call["function"]["name"], to_text(call["function"].get("arguments") or ""))
            for call in written
        ]
        replay = {key: message[key] for key in _REPLAYED if message.get(key)}
        # Gemini's signatures, where a host passes them on: on each call, or on the message.
        if any(call.get("extra_content") for call in written):
            replay["call_extras"] = [call.get("extra_content") for call in written]
        if message.get("extra_content"):
            replay["message_extra"] = message["extra_content"]
        usage = answer.get("usage") or choice.get("usage") or {}  # Kimi's streams have it in the choice.
        stop = "refusal" if message.get("refusal") else _STOPS.get(finish)
        text, thinking = _words(message)
        return Turn(text, thinking, calls, _counted(usage), stop, replay, _charged(usage))


def _counted(usage: Json) -> Usage:
    """Hosts differ in where they put cached tokens, and xAI and Gemini have reasoning only in the total."""
    read = usage.get("prompt_tokens_details") or {}
    written = usage.get("completion_tokens_details") or {}
    sent = usage.get("prompt_tokens") or 0
    made = usage.get("completion_tokens") or 0
    cached = (
        read.get("cached_tokens")
        or usage.get("num_cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("cached_tokens")
    )
    stored = (
        read.get("cache_write_tokens")
        or read.get("cache_creation_input_tokens")
        or read.get("caching_tokens")
        or usage.get("cache_creation_input_tokens")
    )
    return Usage(
        sent,
        max(made, (usage.get("total_tokens") or 0) - sent),
        cached or 0,
        stored or 0,
        written.get("reasoning_tokens") or usage.get("reasoning_tokens") or 0,
    )


def _charged(usage: Json) -> float | None:
    """OpenRouter, Requesty and xAI say what they charged."""
    if isinstance(cost := usage.get("cost"), int | float):
        if not usage.get("is_byok"):
            return cost
        # With the user's own key upstream, the cost is only OpenRouter's fee.
        if upstream := (usage.get("cost_details") or {}).get("upstream_inference_cost"):
            return cost + float(upstream)
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int) and ticks:
        return ticks / _TICKS_IN_A_DOLLAR
    return None
