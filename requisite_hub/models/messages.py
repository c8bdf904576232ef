"""What goes to a model and what comes back, the same for every provider."""

import functools
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Literal

from requisite_hub._runtime.codec import Json, decode
from requisite_hub.core.usage import Usage as Usage
from requisite_hub.models.attachments import File as File
from requisite_hub.models.attachments import Files as Files
from requisite_hub.models.attachments import Image as Image
from requisite_hub.models.attachments import Images as Images
from requisite_hub.models.errors import ModelError as ModelError

Role = Literal["system", "user", "assistant", "tool"]
StopReason = Literal["end", "tool_calls", "length", "refusal"]


@dataclass(frozen=True)
class ToolCall:
    """A call that a model asks for."""

    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be broken."""

    @property
    def args(self) -> Json:
        """Returns the arguments, parsed. Raises `ValueError` unless they are a JSON object."""
        parsed = decode(self.arguments or "{}")
        if not isinstance(parsed, dict):
            raise ValueError("the arguments are not a JSON object")
        return parsed


@dataclass(frozen=True)
class Message:
    """One message of a conversation, in a form that every provider can be sent."""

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
    files: tuple[File, ...] = ()
    """PDFs and audio."""

    @classmethod
    def system(cls, content: str) -> "Message":
        """Makes a message of instructions."""
        return cls("system", content)

    @classmethod
    def user(cls, content: str, images: Images = (), files: Files = ()) -> "Message":
        """Makes a user's message. Paths are read now, and a text file becomes part of the content."""
        if not (images or files):
            return cls("user", content)
        listed = [images] if isinstance(images, Image | str | PathLike) else images
        shown = [Image.of(image) for image in listed]
        texts = [content] if content else []
        attached = []
        for file in File.each(files or ()):
            if file.kind == "text":
                texts.append(file.as_text())
            elif file.kind == "image":
                shown.append(Image(file.media_type if file.data else "", file.data, file.url))
            else:
                attached.append(file)
        return cls("user", "\n\n".join(texts), images=tuple(shown), files=tuple(attached))

    @classmethod
    def assistant(cls, content: str) -> "Message":
        """Makes an answer, such as one to show the model as an example."""
        return cls("assistant", content)

    @classmethod
    def tool(cls, call: ToolCall | str, content: str, *, is_error: bool = False) -> "Message":
        """Makes the result of a call."""
        return cls("tool", content, tool_call_id=call if isinstance(call, str) else call.id, is_error=is_error)

    @functools.cached_property
    def encoded(self) -> dict[str, bytes]:
        """Holds what adapters made of this message. A history of the same objects is converted only once."""
        return {}

    def deltas(self) -> "Iterator[Delta]":
        """Yields a finished answer as a stream would have brought it."""
        if self.thinking:
            yield Delta("thinking", self.thinking)
        if self.content:
            yield Delta("text", self.content)
        for index, call in enumerate(self.tool_calls):
            yield Delta("tool_call", call.arguments, index, call.id, call.name)

    def to_json(self) -> Json:
        """Returns the message as JSON data, without the fields that are empty."""
        data: Json = {"role": self.role, "content": self.content}
        if self.tool_calls:
            data["tool_calls"] = [dict(vars(call)) for call in self.tool_calls]
        if self.images:
            data["images"] = [dict(vars(image)) for image in self.images]
        if self.files:
            data["files"] = [file.to_json() for file in self.files]
        for key in ("tool_call_id", "is_error", "thinking", "raw"):
            if value := getattr(self, key):
                data[key] = value
        return data

    @classmethod
    def from_json(cls, data: Json) -> "Message":
        """Makes a message from what `to_json` wrote."""
        fields = dict(data)
        for key, kind in (("tool_calls", ToolCall), ("images", Image), ("files", File)):
            if key in data:
                fields[key] = tuple(kind(**item) for item in data[key])
        return cls(**fields)


@dataclass(frozen=True)
class Request:
    """All that a model is sent for one turn."""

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
    """Keys to merge into the request's body as they are. One whose value is None is left out of the body."""
    defaults: tuple[str, ...] = ()
    """The options above that nobody asked for. A model that cannot take one of these is sent the request without."""


@dataclass(frozen=True)
class Response:
    """A model's answer to one request."""

    message: Message
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)
    cost_usd: float | None = None
    """None if the model has no known price."""
    model: str = ""
    """`provider:model` of the one that answered."""
    stop_reason: StopReason = "end"

    def to_json(self) -> Json:
        """Returns the response as JSON data."""
        return {**vars(self), "message": self.message.to_json(), "usage": self.usage.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> "Response":
        """Makes a response from what `to_json` wrote."""
        message = Message.from_json(data["message"])
        usage = Usage(**data["usage"])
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
    """Anything that answers requests. Subclass it, with a `name` and `respond`, for a model of your own."""

    name: str

    @abstractmethod
    async def respond(self, request: Request) -> Response:
        """Returns the whole answer. Raises `ModelError`."""

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        """Yields the pieces as they come, and then the whole. Raises `ModelError`."""
        response = await self.respond(request)
        for delta in response.message.deltas():
            yield delta
        yield response

    async def priced(self) -> bool:
        """Says whether its responses will have a cost, which a budget needs."""
        return True
