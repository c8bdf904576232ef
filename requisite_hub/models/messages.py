"""What goes to a model and what comes back, the same for every provider."""

import base64
import functools
import mimetypes
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

from requisite_hub._runtime.codec import Json, decode
from requisite_hub.core.usage import Usage as Usage
from requisite_hub.errors import ConfigError
from requisite_hub.models.errors import ModelError as ModelError

Role = Literal["system", "user", "assistant", "tool"]
StopReason = Literal["end", "tool_calls", "length", "refusal"]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be broken."""

    @property
    def args(self) -> Json:
        """The arguments, parsed. Raises `ValueError` unless they are a JSON object."""
        parsed = decode(self.arguments or "{}")
        if not isinstance(parsed, dict):
            raise ValueError("the arguments are not a JSON object")
        return parsed


@dataclass(frozen=True)
class Image:
    """Either base64 `data` with its `media_type`, as MCP has it, or a `url` that the provider fetches."""

    media_type: str = ""
    data: str = ""
    url: str = ""

    @classmethod
    def of(cls, source: "Image | str | PathLike[str]") -> "Image":
        """From an http(s) URL, a data URL or a file's path."""
        if isinstance(source, Image):
            return source
        if isinstance(source, str) and source.startswith(("data:", "http://", "https://")):
            return cls.of_url(source)
        media_type = mimetypes.guess_type(source)[0] or ""
        if not media_type.startswith("image/"):
            raise ConfigError(f"{source}: this is not named like an image. Give a .png, .jpg, .gif or .webp file.")
        try:
            return cls(media_type, base64.b64encode(Path(source).expanduser().read_bytes()).decode())
        except OSError as error:
            raise ConfigError(f"{source}: {error.strerror}. Give an image's path or URL.") from error

    @classmethod
    def of_url(cls, url: str) -> "Image":
        """Never reads a file, so it is safe for URLs that others supply."""
        head, found, data = url.partition(";base64,")
        return cls(head[5:], data) if found and head.startswith("data:") else cls(url=url)

    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"


Images = Image | str | PathLike[str] | Sequence[Image | str | PathLike[str]]


@dataclass(frozen=True)
class Message:
    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    """Whether a tool's result reports a failure."""
    images: tuple[Image, ...] = ()
    thinking: str = ""
    raw: Json | None = None
    """The turn as its provider wrote it, reasoning included. It is replayed to that provider, as long as `content`
    and `tool_calls` are unchanged."""
    artifacts: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The whole of a result that was cut, for a run that goes on from this message. It is left out of JSON."""

    @classmethod
    def system(cls, content: str) -> "Message":
        return cls("system", content)

    @classmethod
    def user(cls, content: str, images: Images = ()) -> "Message":
        listed = [images] if isinstance(images, Image | str | PathLike) else images
        return cls("user", content, images=tuple(map(Image.of, listed)))

    @classmethod
    def assistant(cls, content: str) -> "Message":
        return cls("assistant", content)

    @classmethod
    def tool(cls, call: ToolCall | str, content: str, *, is_error: bool = False) -> "Message":
        """The result of a call."""
        return cls("tool", content, tool_call_id=call if isinstance(call, str) else call.id, is_error=is_error)

    @functools.cached_property
    def encoded(self) -> dict[str, bytes]:
        """What adapters made of this message. A history of the same objects is converted only once."""
        return {}

    def deltas(self) -> "Iterator[Delta]":
        """A finished answer, as a stream would have brought it."""
        if self.thinking:
            yield Delta("thinking", self.thinking)
        if self.content:
            yield Delta("text", self.content)
        for index, call in enumerate(self.tool_calls):
            yield Delta("tool_call", call.arguments, index, call.id, call.name)

    def to_json(self) -> Json:
        """Leaves out what is empty."""
        data: Json = {"role": self.role, "content": self.content}
        if self.tool_calls:
            data["tool_calls"] = [dict(vars(call)) for call in self.tool_calls]
        if self.images:
            data["images"] = [dict(vars(image)) for image in self.images]
        for key in ("tool_call_id", "is_error", "thinking", "raw"):
            if value := getattr(self, key):
                data[key] = value
        return data

    @classmethod
    def from_json(cls, data: Json) -> "Message":
        calls = tuple(ToolCall(**call) for call in data.get("tool_calls", ()))
        return cls(**{**data, "tool_calls": calls, "images": tuple(Image(**i) for i in data.get("images", ()))})


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[Json] = ()
    """MCP tool definitions. Adapters convert a list once, and know it again by its identity."""
    output_schema: Json | None = None
    """The JSON Schema of an object that the answer must be."""
    temperature: float | None = None
    max_tokens: int | None = None
    effort: str | None = None
    """How hard to think: `low`, `medium`, `high`, or another level that the provider has."""
    tool_choice: Literal["auto", "none", "required"] = "auto"
    """`none` gets an answer in words from a history that has calls in it."""
    extra: Json | None = None
    """Keys to merge into the request's body as they are."""


@dataclass(frozen=True)
class Response:
    message: Message
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)
    cost_usd: float | None = None
    """None if the model has no known price."""
    model: str = ""
    """`provider:model` of the one that answered."""
    stop_reason: StopReason = "end"

    def to_json(self) -> Json:
        return {**vars(self), "message": self.message.to_json(), "usage": self.usage.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> "Response":
        message, usage = Message.from_json(data["message"]), Usage(**data["usage"])
        return cls(message, usage, data["cost_usd"], data["model"], data["stop_reason"])


@dataclass(frozen=True)
class Delta:
    """A piece of an answer."""

    kind: Literal["text", "thinking", "tool_call"]
    text: str = ""
    """For a tool call, the next piece of its arguments."""
    index: int = 0
    """Which of the turn's tool calls this is part of."""
    id: str = ""
    name: str = ""
    """With `id`, set on the first piece of a tool call alone."""


class Model(ABC):
    name: str

    @abstractmethod
    async def respond(self, request: Request) -> Response:
        """Raises `ModelError`."""

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        """The pieces as they come, and then the whole. Raises `ModelError`."""
        response = await self.respond(request)
        for delta in response.message.deltas():
            yield delta
        yield response

    async def priced(self) -> bool:
        """Whether its responses will have a cost, which a budget needs."""
        return True
