"""What the four adapters share.

An SDK's typed methods convert the tools and the whole history on every call. So each adapter hands its SDK a finished
body, joined from pieces that were encoded once, and reads the answer as plain JSON.
"""

import asyncio
import contextlib
import functools
import secrets
import zlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import httpx2

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, Raw, decode, encode
from requisite_hub._runtime.files import digest
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import describe
from requisite_hub.models.endpoint import CUSTOM, Endpoint
from requisite_hub.models.errors import ModelError, NetworkError, Refusal
from requisite_hub.models.failures import failure
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Delta, Message, Model, Request, Response, StopReason, ToolCall, Usage
from requisite_hub.models.schema_compatibility import fit_name, fit_schema

LARGEST_EVENT = 64 << 20
MOST_PAUSES = 10
"""How often a turn that its provider has paused is continued. After that it counts as cut off."""
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


@functools.lru_cache(1)
def _pool(_loop: asyncio.AbstractEventLoop) -> httpx2.AsyncClient:
    # No redirects: a key in a header of the provider's own would follow one to any host.
    return httpx2.AsyncClient(
        limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=4)
    )


@dataclass
class Turn:
    """An answer as an adapter reads it. Calls have the names that the provider knows."""

    text: str
    thinking: str
    calls: list[ToolCall]
    usage: Usage
    stop: StopReason | None = None
    """None for an ordinary end."""
    replay: Any = None
    """What the provider wants back with this turn, if there is more than text and calls."""
    cost_usd: float | None = None
    paused: bool = False
    """The provider goes on with it when it is sent back."""


class Assembly(ABC):
    """Builds, from a stream's events, the answer that would have come without streaming."""

    @abstractmethod
    def feed(self, event: Json) -> Iterable[Delta]: ...

    @abstractmethod
    def answer(self) -> Json | None:
        """None if the stream has not said that it is complete."""


class Adapter(Model):
    """Made in a thread, since that imports an SDK. Used on the hub's loop."""

    wire: str
    assembly: Callable[[], Assembly]
    connection_error: type[Exception] = httpx2.HTTPError
    """What the SDK wraps a failure of the connection in."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.name = endpoint, endpoint.name
        self.http = _pool(portal.loop())
        self.timeout = httpx2.Timeout(endpoint.settings.timeout, connect=min(10, endpoint.settings.timeout))
        provider = digest(endpoint.base_url, 12) if endpoint.provider == CUSTOM else endpoint.provider
        self._origin = f"{provider}/{self.wire}"
        self._cache_key = " ".join((self._origin, *endpoint.settings.quirks))
        self._offer = ByIdentity(self._convert_tools)
        # A list that differs by one tool, or is made anew for each call, still has its other definitions known.
        self._definition = ByIdentity(self._convert_tool, 4096)

    @abstractmethod
    async def send(self, body: bytes) -> httpx2.Response:
        """The answer, with its body unread or read, whatever its status."""

    @abstractmethod
    def body(self, request: Request, stream: bool) -> Json:
        """All but the tools."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json: ...

    @abstractmethod
    def items(self, message: Message, before: Iterator[Message]) -> list[Json]:
        """A message in the provider's shape. `before` has the earlier ones, the latest first."""

    @abstractmethod
    def read(self, answer: Json) -> Turn: ...

    def pieces(self, messages: Sequence[Message]) -> list[bytes]:
        """For each message, its items as JSON with commas between them."""
        key = self._cache_key
        pieces = [message.encoded.get(key) for message in messages]
        for index in [index for index, piece in enumerate(pieces) if piece is None]:
            before = (messages[earlier] for earlier in range(index - 1, -1, -1))
            pieces[index] = messages[index].encoded[key] = encode(self.items(messages[index], before))[1:-1]
        return pieces  # type: ignore[return-value]

    def replay(self, message: Message) -> Any:
        """What `Turn.replay` was, if this provider wrote the message and nobody has changed it."""
        raw = message.raw
        if (
            raw
            and raw.get("origin") == self._origin
            and raw.get("check") == _check(message.content, message.tool_calls)
        ):
            return raw["items"]
        return None

    async def respond(self, request: Request) -> Response:
        turn = None
        with self._failing():
            for _ in range(MOST_PAUSES + 1):
                response = await self._open(request, turn, stream=False)
                turn = self._continued(turn, self.read(await self._whole(response)))
                if not turn.paused:
                    break
            return self._response(request, cast(Turn, turn))

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        turn, ids = None, dict[int, str]()
        with self._failing():
            for _ in range(MOST_PAUSES + 1):
                response = await self._open(request, turn, stream=True)
                try:
                    async with contextlib.aclosing(self._parts(response)) as parts:
                        async for part in parts:
                            if isinstance(part, Turn):
                                turn = self._continued(turn, part)
                            elif part.name:
                                ids[part.index] = part.id or _new_id()
                                name = self._offer(request.tools)[1].get(part.name, part.name)
                                yield replace(part, id=ids[part.index], name=name)
                            elif part.text:
                                yield part
                finally:
                    await response.aclose()
                if not cast(Turn, turn).paused:
                    break
            yield self._response(request, cast(Turn, turn), ids)

    async def _parts(self, response: httpx2.Response) -> AsyncGenerator[Delta | Turn, None]:
        if "text/event-stream" not in response.headers.get("content-type", ""):
            turn = self.read(await self._whole(response))
            for delta in Message("assistant", turn.text, tuple(turn.calls), thinking=turn.thinking).deltas():
                yield delta
            yield turn
            return
        assembly = self.assembly()
        async for event in httpx2.EventSource(response, max_event_size=LARGEST_EVENT):
            if not event.data or event.data == "[DONE]":
                continue
            data = decode(event.data)
            if data.get("error") or data.get("type") == "error" or event.event == "error":
                raise failure(self.endpoint, data)
            for delta in assembly.feed(data):
                yield delta
        if (answer := assembly.answer()) is None:
            raise NetworkError(f"{self.name} broke off before its answer was complete. Try again.")
        yield self.read(answer)

    def _continued(self, paused: Turn | None, rest: Turn) -> Turn:
        if paused is None:
            return rest
        items = rest.replay or self.items(Message("assistant", rest.text, tuple(rest.calls)), iter(()))
        thinking = "\n\n".join(filter(None, (paused.thinking, rest.thinking)))
        usage, replay = paused.usage + rest.usage, paused.replay + items
        return replace(rest, text=paused.text + rest.text, thinking=thinking, usage=usage, replay=replay)

    async def _open(self, request: Request, paused: Turn | None, *, stream: bool) -> httpx2.Response:
        if paused:
            request = replace(request, messages=[*request.messages, self._response(request, paused).message])
        body = _merged(_merged(self.body(request, stream), self.endpoint.extra), request.extra)
        if request.tools:
            # Those in `extra` are the provider's own, such as its web search, and come beside ours.
            ours, theirs = self._offer(request.tools)[0], body.get("tools")
            body["tools"] = joined([bytes(ours)[1:-1], *map(encode, theirs)]) if theirs else ours
        if stream:
            body["stream"] = True
        response = await self.send(encode(body))
        if not response.is_success:
            raise failure(self.endpoint, await self._content(response), response.status_code, response.headers)
        return response

    async def _content(self, response: httpx2.Response) -> Any:
        try:
            return decode(await response.aread())
        except ValueError:
            return response.text
        finally:
            await response.aclose()

    async def _whole(self, response: httpx2.Response) -> Json:
        answer = await self._content(response)
        if not isinstance(answer, dict):
            raise ValueError(f"it begins {str(answer)[:80]!r}")
        if answer.get("error"):
            raise failure(self.endpoint, answer["error"])
        return answer

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        url = self.endpoint.base_url
        try:
            yield
        except (httpx2.HTTPError, self.connection_error) as error:
            cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error
            said = f"The connection to {self.name} failed ({describe(cause)}). Check that {url} is up and reachable."
            if isinstance(cause, httpx2.TimeoutException):
                said = f"{self.name} at {url} did not answer in time. Try again, or raise the provider's timeout."
            raise NetworkError(redact(said)) from error
        except _MISSHAPEN as error:
            said = (
                f"{self.name} gave no answer of the {self.wire} API ({describe(error)}). Check {url} and the adapter."
            )
            raise ModelError(redact(said)) from error

    def _response(self, request: Request, turn: Turn, ids: dict[int, str] | None = None) -> Response:
        names = self._offer(request.tools)[1]
        if turn.stop == "length" and turn.calls and turn.calls[-1].arguments in ("", "{}"):
            # Cut off before its first argument, it must not be run as a call that has none.
            turn.calls[-1] = replace(turn.calls[-1], arguments="{")
        if turn.stop == "refusal" and not turn.text:
            raise Refusal(f"{self.name} declined to answer. Reword the request, or use another model.")
        calls = tuple(
            ToolCall(
                call.id or (ids or {}).get(index) or _new_id(), names.get(call.name, call.name), call.arguments or "{}"
            )
            for index, call in enumerate(() if turn.stop == "refusal" else turn.calls)
        )
        raw = None
        if turn.replay and turn.stop != "refusal":
            raw = {"origin": self._origin, "check": _check(turn.text, calls), "items": turn.replay}
        message = Message("assistant", turn.text, calls, thinking=turn.thinking, raw=raw)
        return Response(message, turn.usage, turn.cost_usd, self.name, turn.stop or ("tool_calls" if calls else "end"))

    def _convert_tools(self, tools: Sequence[Json]) -> tuple[Raw, dict[str, str]]:
        return joined(map(self._definition, tools)), {fit_name(tool["name"]): tool["name"] for tool in tools}

    def _convert_tool(self, tool: Json) -> bytes:
        return encode(
            self.tool(fit_name(tool["name"]), tool.get("description") or "", fit_schema(tool.get("inputSchema")))
        )


def joined(pieces: Iterable[bytes]) -> Raw:
    return Raw(b"[%b]" % b",".join(filter(None, pieces)))


def leading_system(messages: Sequence[Message]) -> tuple[list[str], Sequence[Message]]:
    """For APIs that take instructions apart from the history."""
    count = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    return [message.content for message in messages[:count] if message.content], messages[count:]


def schema_in_words(schema: Json) -> str:
    return f"Give your final answer as JSON alone, of this schema: {encode(schema).decode()}"


def arguments_of(call: ToolCall) -> Json:
    """For the history. Providers refuse broken arguments there, though their models write them."""
    try:
        return call.args
    except ValueError:
        return {}


def result_text(message: Message) -> str:
    """For APIs that have no flag for a failed call."""
    return f"Error: {message.content}" if message.is_error else message.content


def present(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None and value != {}}


def _merged(body: Json, extra: Json | None) -> Json:
    if not extra:
        return body
    both = {
        key: _merged(body[key], value) for key, value in extra.items() if type(body.get(key)) is type(value) is dict
    }
    return {**body, **extra, **both}


def _check(content: str, calls: Sequence[ToolCall]) -> int:
    return zlib.crc32(encode([content, [(call.id, call.name, call.arguments) for call in calls]]))


def _new_id() -> str:
    return f"call_{secrets.token_hex(8)}"
