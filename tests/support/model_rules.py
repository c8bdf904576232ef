"""What real model hosts refuse. Each function yields the words of a 400 for a request that its API would not take.

The rules come from the providers' docs and from their recorded refusals. They are written apart from the product's
table of profiles, so that a slip in one shows against the other.
"""

import hashlib
import json
import re
from itertools import pairwise

SIGNATURE = "sealed-reasoning"
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CLAUDE_KEYS = "model max_tokens system messages tools tool_choice thinking output_config cache_control stream metadata"


def walk(node):
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from walk(item)


def tools(body):
    names = []
    for tool in (tool.get("function", tool) for tool in body.get("tools", ())):
        if (schema := tool.get("parameters") or tool.get("input_schema")) is None:
            continue  # One of the provider's own.
        names.append(tool["name"])
        if not NAME.fullmatch(tool["name"]):
            yield f"Invalid tool name {tool['name']!r}"
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    if len(set(names)) < len(names):
        yield "Tool names must be unique."
    if body.get("tool_choice") and not body.get("tools"):
        yield "'tool_choice' is only allowed when 'tools' are specified."


def strict(shape):
    for node in walk(shape["schema"]) if shape.get("strict") else ():
        if node.get("type") == "object" and (
            node.get("additionalProperties") is not False or set(node["required"]) != set(node["properties"])
        ):
            yield "Invalid format: each object must be closed, and require every property."


def paired(events):
    """`events` are ("call", id), ("result", id) and ("other", None), in order."""
    waiting = []
    for kind, call_id in [*events, ("other", None)]:
        if kind == "call":
            waiting.append(call_id)
        elif kind == "result" and call_id in waiting:
            waiting.remove(call_id)
        elif kind == "result" or waiting:
            yield f"Each call needs one result right after it: {call_id or waiting}"
            return


def openai_sampling(body, effort):
    model = body["model"].removeprefix("openai.")
    if model.startswith("gpt-4") and effort:
        yield "Unsupported parameter: 'reasoning.effort' is not supported with this model."
    if model.startswith(("gpt-5.6", "gpt-6", "o3")) and "temperature" in body and effort != "none":
        yield "Unsupported parameter: 'temperature' is not supported with this model."


def chat(body, host):
    messages = body["messages"]
    events = []
    for message in messages:
        events.append(("result", message["tool_call_id"]) if message["role"] == "tool" else ("other", None))
        events += [("call", call["id"]) for call in message.get("tool_calls", ())]
        if message["role"] == "tool" and not isinstance(message["content"], str):
            yield "Image URLs are only allowed for messages with role 'user'."
        if message["role"] == "assistant" and not (message["content"] or message.get("tool_calls")):
            yield "Assistant message must have either content or tool_calls, but not none."
    yield from paired(events)
    yield from strict(body.get("response_format", {}).get("json_schema", {}))
    ids = [call_id for kind, call_id in events if kind == "call"]
    parts = {part["type"] for m in messages if isinstance(m["content"], list) for part in m["content"]}
    if "stream_options" in body and (host in ("mistral", "cohere") or not body.get("stream")):
        yield "stream_options: Extra inputs are not permitted"
    if host in ("groq", "cerebras", "deepseek", "together", "xai", "ollama") and parts - {"text", "image_url"}:
        yield "Content blocks are expected to be either text or image_url type."
    if host == "openai-chat":
        yield from openai_sampling(body, body.get("reasoning_effort"))
        if "max_tokens" in body:
            yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        if any(len(call_id) > 40 for call_id in ids):
            yield "Invalid 'tool_calls[0].id': string too long."
        if body.get("tools") and body["model"].startswith("gpt-6") and body.get("reasoning_effort") != "none":
            yield f"Function tools with reasoning_effort are not supported for {body['model']}."
    if host == "mistral":
        if not all(re.fullmatch("[A-Za-z0-9]{9}", call_id) for call_id in ids):
            yield "Tool call id must be a-z, A-Z, 0-9, with a length of 9."
        if ("tool", "user") in pairwise(message["role"] for message in messages):
            yield "Unexpected role 'user' after role 'tool'"
        if body.get("reasoning_effort", "none") not in ("none", "high") or "file" in parts:
            yield "Input should be one of the expected values"
    if host == "deepseek":
        if any(message.get("tool_calls") and "reasoning_content" not in message for message in messages):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
        if body.get("response_format", {}).get("type") == "json_schema":
            yield "This response_format type is unavailable now"


def responses(body, host):
    items = body["input"]
    kinds = {"function_call": "call", "function_call_output": "result"}
    yield from paired((kinds[i["type"]], i["call_id"]) for i in items if i.get("type") in kinds)
    yield from strict(body.get("text", {}).get("format", {}))
    if host in ("openai", "azure", "bedrock"):
        yield from openai_sampling(body, body.get("reasoning", {}).get("effort"))
    if body.get("include") and body["model"].startswith(("gpt-4", "deepseek")):
        yield "Encrypted content is not supported with this model."
    for item, following in pairwise([*items, {"role": "user"}]):
        if item.get("type") == "reasoning" and following.get("role") == "user":
            yield f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
        if item.get("encrypted_content", SIGNATURE) != SIGNATURE:
            yield f"The encrypted content for item {item['id']} could not be verified."
    if any(part.get("type") == "input_audio" for part in walk(items)):
        yield "Audio input is not available."


def claude_signature(body, end=None):
    """Over the instructions, the tools, the messages before the turn, and the thinking block just before it."""
    before = [(turn["role"], block) for turn in body["messages"][:end] for block in turn["content"]]
    said = [(role, block) for role, block in before if block["type"] != "thinking"]
    prefix = json.dumps([body.get("system"), body.get("tools"), said], sort_keys=True)
    last = [block["signature"][:12] for _, block in before if block["type"] == "thinking"][-1:]
    return hashlib.sha256(prefix.encode()).hexdigest()[:12] + "".join(last)


def anthropic(body, host):
    model = body.get("model", "claude").removeprefix("anthropic.")
    claude = model.startswith("claude")
    old = "-4-5" in model
    thinking = body.get("thinking", {})
    events = []
    thought = False
    for number, turn in enumerate(body["messages"]):
        if turn["role"] == "assistant":
            events.append(("other", None))
        for block in turn["content"]:
            if block["type"] == "tool_use":
                events.append(("call", block["id"]))
            elif turn["role"] == "user":
                events.append(("result", block["tool_use_id"]) if block["type"] == "tool_result" else ("other", None))
            if block["type"] == "text" and not block["text"].strip():
                yield "text content blocks must contain non-whitespace text"
            if block["type"] == "thinking" and claude and not old:
                # The first block that is sent may have lost those before it.
                wanted = claude_signature(body, number)
                if block["signature"][: None if thought else 12] != wanted:
                    yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                thought = True
    yield from paired(events)
    ids = [call_id for kind, call_id in events if kind == "call"]
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w-]+", call_id) for call_id in ids):
        yield "`tool_use` ids must be unique, and match the pattern"
    for key in body.keys() - {*CLAUDE_KEYS.split(), "anthropic_version"} if claude else ():
        yield f"{key} is not accepted in this API version"
    if thinking.get("type") == ("adaptive" if old else "enabled") or (
        old and "effort" in body.get("output_config", {})
    ):
        yield f"{thinking.get('type')} thinking is not supported on this model"
    if thinking.get("type") == "enabled":
        if not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
            yield "`max_tokens` must be greater than `thinking.budget_tokens`, which is at least 1024"
        if events[-1][0] == "result" and not any(node.get("type") == "thinking" for node in walk(body["messages"])):
            yield "Expected `thinking` or `redacted_thinking`, but found `tool_use`."
    if body.get("tool_choice", {}).get("type") == "any" and ("-5-6" in model or thinking.get("type") == "enabled"):
        yield "Forced tool use is not supported here."
    if shape := body.get("output_config", {}).get("format"):
        if host.startswith("bedrock"):
            yield "output_config.format: Extra inputs are not permitted"
        if sum("anyOf" in node for node in walk(shape)) > 16:
            yield "Schemas contains too many parameters with union types (limit: 16)"
        if any(f'"#/$defs/{name}"' in json.dumps(node) for name, node in shape["schema"].get("$defs", {}).items()):
            yield "Circular reference detected in schema definitions"


def gemini(body, host):
    steps = body["input"]
    kinds = {"function_call": ("call", "id"), "function_result": ("result", "call_id")}
    yield from paired((kinds[s["type"]][0], s[kinds[s["type"]][1]]) for s in steps if s["type"] in kinds)
    signed = False
    for step in steps:
        if step["type"] == "thought":
            signed = True
            if step["signature"] not in (SIGNATURE, "skip_thought_signature_validator"):
                yield "Corrupted thought signature."
        elif step["type"] == "function_call" and not signed:
            yield "Function call is missing a thought_signature"
        elif step["type"] in ("user_input", "function_result"):
            signed = False


def refusal(wire, body, host):
    """Returns why a host would refuse a request, or None."""
    return next(iter([*tools(body), *globals()[wire](body, host)]), None)
