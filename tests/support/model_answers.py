"""A reply as each of the four APIs writes it: whole, as the events of a stream, and that stream's error."""

import json
import threading
from dataclasses import dataclass, field

SIGNATURE = "sealed-reasoning"


@dataclass
class Reply:
    """Each reports 100 tokens in, 40 of them cached, and 30 out, 10 of them reasoning."""

    text: str = ""
    calls: list = field(default_factory=list)
    """Of (name, arguments)."""
    thinking: str = ""
    stop: str | None = None
    """`length` or `refusal`, or any stop reason of Anthropic's or of a chat host's."""
    fault: str | None = None
    """After the first word or call's name: an `error` event, a `cut` connection, or a clean but early `end`."""
    gate: threading.Event | None = None
    """Waited for after the first word."""
    signature: str = SIGNATURE


def words(text):
    return [word + " " for word in text.split(" ")[:-1]] + text.split(" ")[-1:] if text else []


def halves(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat(reply, ids):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": "".join(halves(arguments))}}
        for id, (name, arguments) in zip(ids, reply.calls, strict=True)
    ]
    message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
    deltas = [{"role": "assistant", "content": ""}]
    if reply.thinking:
        detail = {"type": "reasoning.text", "index": 0}
        message |= {
            "reasoning": reply.thinking,
            "reasoning_details": [detail | {"text": reply.thinking, "signature": reply.signature}],
        }
        deltas += [
            {"reasoning": word, "reasoning_details": [detail | {"text": word}]} for word in words(reply.thinking)
        ]
        deltas.append({"reasoning_details": [detail | {"signature": reply.signature}]})
    deltas += [{"content": word} for word in words(reply.text)]
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": h}}]}
            for h in halves(call["function"]["arguments"])
        ]
    finish = {"length": "length", "refusal": "content_filter", None: "tool_calls" if calls else "stop"}.get(
        reply.stop, reply.stop
    )
    usage = {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130}
    usage |= {"prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens_details": {"reasoning_tokens": 10}}
    head = {"id": "c1", "created": 1, "model": "m"}
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": each} for each in (*choices, [{"index": 0, "delta": {}, "finish_reason": finish}])]
    whole = head | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    error = {"error": {"message": "Overloaded", "type": "server_error"}}
    return whole | {"usage": usage}, [*events, chunk | {"choices": [], "usage": usage}], error


def responses(reply, ids):
    output, events = [], []

    def add(item, opening, kind, pieces, **more):
        place = {"output_index": len(output)}
        events.append({"type": "response.output_item.added", **place, "item": item | opening})
        events.extend(
            {"type": f"response.{kind}.delta", **place, "item_id": item["id"], "delta": p, **more} for p in pieces
        )
        events.append({"type": "response.output_item.done", **place, "item": item})
        output.append(item)

    if reply.thinking:
        item = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": reply.thinking}]}
        opening = {"summary": [], "encrypted_content": "partial"}
        add(
            item | {"encrypted_content": reply.signature},
            opening,
            "reasoning_summary_text",
            words(reply.thinking),
            summary_index=0,
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        add(item, {"content": []}, "output_text", words(reply.text), content_index=0, logprobs=[])
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        item = {
            "type": "function_call",
            "id": f"fc_{id}",
            "call_id": id,
            "name": name,
            "arguments": "".join(halves(arguments)),
        }
        add(item, {"arguments": ""}, "function_call_arguments", halves(arguments))
    usage = {
        "input_tokens": 100,
        "output_tokens": 30,
        "total_tokens": 130,
        "output_tokens_details": {"reasoning_tokens": 10},
    }
    usage["input_tokens_details"] = {"cached_tokens": 40, "cache_write_tokens": 0}
    head = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "output": [], "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    whole = head | {"status": "incomplete" if reply.stop else "completed", "output": output, "usage": usage}
    if reply.stop:
        whole["incomplete_details"] = {"reason": "max_output_tokens" if reply.stop == "length" else "content_filter"}
    events = [
        {"type": "response.created", "response": head},
        *events,
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    failed = head | {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
    numbered = [event | {"sequence_number": number} for number, event in enumerate(events)]
    return whole, numbered, {"type": "response.failed", "response": failed, "sequence_number": 9}


def anthropic(reply, ids):
    blocks, events = [], []

    def add(block, opening, deltas):
        place = {"index": len(blocks)}
        events.append({"type": "content_block_start", **place, "content_block": block | opening})
        events.extend({"type": "content_block_delta", **place, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", **place})
        blocks.append(block)

    if reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words(reply.thinking)]
        block = {"type": "thinking", "thinking": reply.thinking, "signature": reply.signature}
        add(
            block,
            {"thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": reply.signature}],
        )
    if reply.text:
        add(
            {"type": "text", "text": reply.text},
            {"text": ""},
            [{"type": "text_delta", "text": w} for w in words(reply.text)],
        )
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
        add({"type": "tool_use", "id": id, "name": name, "input": arguments}, {"input": {}}, deltas)
    stop = {"length": "max_tokens", None: "tool_use" if reply.calls else "end_turn"}.get(reply.stop, reply.stop)
    sent = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
    made = {"output_tokens": 30, "output_tokens_details": {"thinking_tokens": 10}}
    head = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": sent}
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": made | {"input_tokens": None}}
    events = [{"type": "message_start", "message": head}, *events, ending, {"type": "message_stop"}]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    return head | {"content": blocks, "stop_reason": stop, "usage": sent | made}, events, error


def gemini(reply, ids):
    steps, events = [], []

    def add(step, opening, deltas):
        place = {"index": len(steps)}
        events.append({"event_type": "step.start", **place, "step": opening})
        events.extend({"event_type": "step.delta", **place, "delta": delta} for delta in deltas)
        events.append({"event_type": "step.stop", **place})
        steps.append(step)

    if reply.thinking:
        deltas = [{"type": "thought_summary", "content": {"type": "text", "text": w}} for w in words(reply.thinking)]
        step = {"type": "thought", "signature": reply.signature, "summary": [{"type": "text", "text": reply.thinking}]}
        add(step, {"type": "thought"}, [*deltas, {"type": "thought_signature", "signature": reply.signature}])
    if reply.text:
        step = {"type": "model_output", "content": [{"type": "text", "text": reply.text}]}
        add(step, {"type": "model_output"}, [{"type": "text", "text": word} for word in words(reply.text)])
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        step = {"type": "function_call", "id": id, "name": name, "arguments": arguments}
        add(
            step,
            step | {"arguments": {}},
            [{"type": "arguments_delta", "arguments": half} for half in halves(arguments)],
        )
    usage = {
        "total_input_tokens": 100,
        "total_cached_tokens": 40,
        "total_output_tokens": 20,
        "total_thought_tokens": 10,
    }
    head = {
        "id": "i1",
        "status": "incomplete" if reply.stop else "requires_action" if reply.calls else "completed",
        "usage": usage,
    }
    created = {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}}
    events = [created, *events, {"event_type": "interaction.completed", "interaction": head}]
    return (
        head | {"steps": steps},
        events,
        {"event_type": "error", "error": {"code": "unavailable", "message": "Overloaded"}},
    )
