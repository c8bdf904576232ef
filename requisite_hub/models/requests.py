"""Fits a request to a model's profile, before an adapter writes it in the provider's shape."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.config.providers import ModelProfile
from requisite_hub.models.attachments import File, Image
from requisite_hub.models.errors import UnsupportedOption
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Message, Request

_KINDS = {"image": "an image", "pdf": "a PDF", "audio": "audio"}
_OVERRULE = "If the model does take it, say so under the provider's `accepts`."


def fit_options(request: Request, profile: ModelProfile, name: str) -> Request:
    """Leaves out the defaults that the model cannot take. Raises `UnsupportedOption` for what was asked for."""
    if not profile.tool_choice_none and request.tool_choice == "none":
        request = replace(request, tools=(), tool_choice="auto")
    if request.tools and request.effort is None and not profile.tools_while_reasoning:
        request = replace(request, effort="none")
    if request.temperature is None and request.effort is None and request.tool_choice != "required":
        return request
    reasoning = profile.reasons_by_default if request.effort is None else request.effort != "none"
    if "temperature" in request.defaults:
        if _no_temperature(profile, reasoning) or not profile.default_temperature:
            request = replace(request, temperature=None)
    elif request.temperature is not None and (why := _no_temperature(profile, reasoning)):
        raise UnsupportedOption(f"{name} {why}. Leave temperature out. {_OVERRULE}")
    if why := _no_effort(request, profile) or _no_choice(request, profile, reasoning):
        raise UnsupportedOption(f"{name} {why}. {_OVERRULE}")
    return request


def _no_temperature(profile: ModelProfile, reasoning: bool) -> str | None:
    if not profile.temperature:
        return "takes no temperature"
    if reasoning and not profile.temperature_while_reasoning:
        return "takes no temperature while it reasons, which effort='none' turns off on some models"
    return None


def _no_effort(request: Request, profile: ModelProfile) -> str | None:
    if request.effort is None:
        return None
    if profile.efforts == []:
        return "takes no effort. Leave effort out"
    if profile.efforts and request.effort not in profile.efforts:
        return f"has no effort '{request.effort}'. Use one of: {', '.join(profile.efforts)}"
    if request.tools and request.effort != "none" and not profile.tools_while_reasoning:
        return "takes no effort beside tools on Chat Completions. Leave effort out, or use the `responses` adapter"
    return None


def _no_choice(request: Request, profile: ModelProfile, reasoning: bool) -> str | None:
    if request.tool_choice != "required" or not request.tools:
        return None
    if not profile.required:
        return "cannot be made to call a tool. Leave tool_choice out, and ask for the call in the prompt"
    if reasoning and not profile.required_while_reasoning:
        return "cannot be made to call a tool while it reasons. Leave tool_choice out, or set effort='none'"
    return None


def fit_attachments(messages: Sequence[Message], index: int, profile: ModelProfile, name: str) -> Message:
    """Returns a message with a note in place of each attachment that the model cannot take.

    Raises `UnsupportedOption` if the user attached it and still waits for an answer.
    """
    message = messages[index]
    notes = []

    def taken(kind: str, item: Image | File) -> bool:
        what = _KINDS.get(kind, kind)
        if kind in profile.inputs and (profile.result_files or message.role != "tool"):
            if not item.url or kind in profile.urls:
                return True
            what += " by its URL"
        answered = any(later.role == "assistant" and not later.tool_calls for later in messages[index:])
        if message.role == "user" and not answered:
            raise UnsupportedOption(f"{name} cannot take {what}. Use another model or form. {_OVERRULE}")
        notes.append(f"[Left out here: {what}, which this model could not take.]")
        return False

    images = tuple(image for image in message.images if taken("image", image))
    files = tuple(file for file in message.files if taken(file.kind or file.media_type, file))
    if not notes:
        return message
    return replace(message, content="\n".join([message.content, *notes]).lstrip("\n"), images=images, files=files)


def with_distinct_call_ids(request: Request) -> Request:
    """Some hosts number the calls of each turn from zero, and others refuse a history in which an id comes twice."""
    ids = [call.id for message in request.messages for call in message.tool_calls]
    if len(set(ids)) == len(ids):
        return request
    uses: dict[str, int] = {}
    waiting: dict[str | None, list[str]] = {}
    messages = []
    for message in request.messages:
        if message.tool_calls:
            waiting = {}
            calls = []
            for call in message.tool_calls:
                uses[call.id] = uses.get(call.id, 0) + 1
                calls.append(call if uses[call.id] == 1 else replace(call, id=f"{call.id}-{uses[call.id]}"))
                waiting.setdefault(call.id, []).append(calls[-1].id)
            if tuple(calls) != message.tool_calls:
                message = replace(message, tool_calls=tuple(calls))
        elif renamed := waiting.get(message.tool_call_id):
            call_id = renamed.pop(0)
            if call_id != message.tool_call_id:
                message = replace(message, tool_call_id=call_id)
        messages.append(message)
    return replace(request, messages=messages)


def with_schema_in_words(request: Request, schema: Json) -> Request:
    """Asks for the answer's type in the instructions, where the provider cannot enforce it."""
    messages = request.messages
    if messages and messages[0].role == "system":
        asking = [_instructions(messages[0].content, _in_words(schema)), *messages[1:]]
    else:
        asking = [_instructions("", _in_words(schema)), *messages]
    return replace(request, messages=asking, output_schema=None)


@ByIdentity
def _in_words(schema: Json) -> str:
    return f"Give your final answer as JSON alone, of this schema: {encode(schema).decode()}"


@functools.lru_cache(64)
def _instructions(given: str, added: str) -> Message:
    return Message.system(f"{given}\n\n{added}" if given else added)


def merged(body: Json, extra: Json | None, *, keep_none: bool = False) -> Json:
    """Returns `extra` laid over a body, object by object. A key whose value is None is left out."""
    if not extra:
        return body
    both = dict(body)
    for key, value in extra.items():
        if value is None and not keep_none:
            both.pop(key, None)
        elif isinstance(value, dict) and isinstance(both.get(key), dict):
            both[key] = merged(both[key], value, keep_none=keep_none)
        elif isinstance(value, dict) and value and not keep_none and all(item is None for item in value.values()):
            continue  # It only takes keys out of an object that this request does not have.
        else:
            both[key] = value
    return both
