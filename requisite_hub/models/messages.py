"""What goes to a model and what comes back, the same for every provider."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from requisite_hub.core.codec import Json
from requisite_hub.core.errors import HubError


class ModelError(HubError):
    """A model gave no answer."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be broken."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None

    def to_json(self) -> Json:
        return {**vars(self), "tool_calls": [asdict(call) for call in self.tool_calls]}

    @classmethod
    def from_json(cls, data: Json) -> "Message":
        return cls(**{**data, "tool_calls": tuple(ToolCall(**call) for call in data["tool_calls"])})


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[Json] = field(default_factory=list)
    """MCP tool definitions. Adapters convert a list once, and know it again by its identity."""


@dataclass(frozen=True)
class Response:
    message: Message

    def to_json(self) -> Json:
        return {"message": self.message.to_json()}

    @classmethod
    def from_json(cls, data: Json) -> "Response":
        return cls(Message.from_json(data["message"]))


class Model(ABC):
    name: str

    @abstractmethod
    async def respond(self, request: Request) -> Response:
        """Raises `ModelError`."""
