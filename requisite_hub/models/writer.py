"""Writes a request as the body that one API takes, for one model's profile.

An SDK's typed methods convert the tools and the whole history on every call. So a body is joined here from pieces
that were encoded once.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from requisite_hub._runtime.codec import Json, Raw, encode
from requisite_hub._runtime.files import digest
from requisite_hub.config.providers import ModelProfile
from requisite_hub.models import requests
from requisite_hub.models.endpoint import CUSTOM, Endpoint
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Message, Request, ToolCall
from requisite_hub.models.schema_compatibility import fit_name, fit_schema
from requisite_hub.models.turns import joined


class Draft(NamedTuple):
    body: bytes
    prefix: int | None
    """A checksum of the tools and messages as sent, if the model ties its thinking to them."""


class Offer(NamedTuple):
    """A list of tools, converted."""

    encoded: Raw
    checksum: int
    names: dict[str, str]
    """Our name for each that the provider knows."""


class Writer(ABC):
    wire: str
    one_model = False
    """Whether reasoning goes back only to the very model that made it, since one host may serve many makers."""

    def __init__(self, endpoint: Endpoint, profile: ModelProfile) -> None:
        self.endpoint = endpoint
        self.profile = profile
        provider = digest(endpoint.base_url, 12) if endpoint.provider == CUSTOM else endpoint.provider
        self._origin = f"{provider}/{self.wire}"
        self._key = digest(f"{self._origin} {endpoint.model} {profile!r}", 16)
        self._bare_key = f"{self._key} bare"
        self.offer = ByIdentity(self._convert_tools)
        # A list that differs by one tool, or is made anew for each call, still has its other definitions known.
        self._definition = ByIdentity(self._convert_tool, 4096)

    @abstractmethod
    def body(self, request: Request, pieces: list[bytes], stream: bool) -> Json:
        """Returns all but the tools. `pieces` has each message's items, as JSON with commas between them."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json:
        """Returns a tool in the provider's shape."""

    @abstractmethod
    def items(self, message: Message, replay: Any, before: Iterator[Message]) -> list[Json]:
        """Returns a message in the provider's shape. `before` has the earlier ones, the latest first."""

    def enforces(self, schema: Json, request: Request) -> bool:
        """Says whether the API can hold this request's answer to a schema."""
        return True

    def without_reasoning(self, replay: Any) -> Any:
        """Returns what is left to replay of a turn whose reasoning cannot go back."""
        return None

    def draft(self, request: Request, stream: bool) -> Draft:
        """Raises `UnsupportedOption`."""
        profile = self.profile
        request = requests.fit_options(request, profile, self.endpoint.name)
        if not profile.repeated_call_ids:
            request = requests.with_distinct_call_ids(request)
        if (schema := request.output_schema) and not (profile.output_schema and self.enforces(schema, request)):
            request = requests.with_schema_in_words(request, schema)
        pieces = self._pieces(request.messages)
        offer = self.offer(request.tools) if request.tools else None
        prefix = None
        if not profile.moved_thinking:
            prefix = self._drop_moved_thinking(request.messages, pieces, offer.checksum if offer else 0)
        body = self.body(request, pieces, stream)
        if offer:
            body["tools"] = offer.encoded
        if self.endpoint.extra or request.extra:
            body = self._with_extra(body, request.extra)
        if stream:
            body["stream"] = True
        return Draft(encode(body), prefix)

    def raw(self, text: str, calls: Sequence[ToolCall], replay: Any, prefix: int | None) -> Json:
        """Returns the `raw` of a message that this provider wrote."""
        raw = {"origin": self._origin, "model": self.endpoint.model, "check": _check(text, calls), "items": replay}
        if prefix is not None:
            raw["prefix"] = prefix
        return raw

    def replay(self, message: Message) -> Any:
        """Returns what `Turn.replay` was, if this provider wrote the message and nobody has changed it."""
        raw = message.raw
        if not raw or raw.get("origin") != self._origin:
            return None
        if self.one_model and raw.get("model", self.endpoint.model) != self.endpoint.model:
            return None
        return raw["items"] if raw.get("check") == _check(message.content, message.tool_calls) else None

    def forget_reasoning(self, messages: Sequence[Message]) -> None:
        """From now on these messages are sent without their reasoning, which the provider has refused."""
        for index, message in enumerate(messages):
            if message.raw:
                message.encoded[self._key] = self._bare(messages, index)

    def _with_extra(self, body: Json, extra: Json | None) -> Json:
        extra = requests.merged(self.endpoint.extra, extra, keep_none=True)
        ours = body.get("tools")
        body = requests.merged(body, extra)
        if ours and extra.get("tools") is not None:
            # Those in `extra` are the provider's own, such as its web search, and come beside ours.
            body["tools"] = joined([bytes(ours)[1:-1], *map(encode, extra["tools"])])
        return body

    def _pieces(self, messages: Sequence[Message]) -> list[bytes]:
        key = self._key
        pieces = [message.encoded.get(key) for message in messages]
        for index in [index for index, piece in enumerate(pieces) if piece is None]:
            message = messages[index]
            pieces[index] = message.encoded[key] = self._encoded(messages, index, self.replay(message))
        return pieces  # type: ignore[return-value]

    def _encoded(self, messages: Sequence[Message], index: int, replay: Any) -> bytes:
        message = messages[index]
        if message.images or message.files:
            message = requests.fit_attachments(messages, index, self.profile, self.endpoint.name)
        before = (messages[earlier] for earlier in range(index - 1, -1, -1))
        return encode(self.items(message, replay, before))[1:-1]

    def _bare(self, messages: Sequence[Message], index: int) -> bytes:
        message = messages[index]
        if self._bare_key not in message.encoded:
            replay = self.replay(message)
            message.encoded[self._bare_key] = self._encoded(messages, index, replay and self.without_reasoning(replay))
        return message.encoded[self._bare_key]

    def _drop_moved_thinking(self, messages: Sequence[Message], pieces: list[bytes], prefix: int) -> int:
        """Claude signs its thinking over all that came before it, and refuses it behind anything else.

        The checksum runs over what is sent. So thinking that was written after a change stays valid, and no block is
        ever left out between two that were written together, which Claude refuses too.
        """
        for index, message in enumerate(messages):
            if message.raw and message.raw.get("prefix") != prefix:
                pieces[index] = self._bare(messages, index)
            prefix = zlib.crc32(pieces[index], prefix)
        return prefix

    def _convert_tools(self, tools: Sequence[Json]) -> Offer:
        encoded = joined(map(self._definition, tools))
        return Offer(encoded, zlib.crc32(bytes(encoded)), {fit_name(tool["name"]): tool["name"] for tool in tools})

    def _convert_tool(self, tool: Json) -> bytes:
        schema = fit_schema(tool.get("inputSchema"))
        return encode(self.tool(fit_name(tool["name"]), tool.get("description") or "", schema))


def _check(content: str, calls: Sequence[ToolCall]) -> int:
    return zlib.crc32(encode([content, [(call.id, call.name, call.arguments) for call in calls]]))
