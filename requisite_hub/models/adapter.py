"""What the four adapters share: a request is written, sent through the provider's SDK, and read as plain JSON."""

import asyncio
import contextlib
import functools
import itertools
import re
import secrets
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import replace
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, cast

import httpx2

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, decode, to_text
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.errors import describe
from requisite_hub.models import clouds
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.errors import ModelError, NetworkError, Refusal, UnsupportedOption
from requisite_hub.models.failures import failure
from requisite_hub.models.messages import Delta, Message, Model, Request, Response, ToolCall
from requisite_hub.models.profiles import LESSONS, REFUSED_REASONING
from requisite_hub.models.turns import Assembly, Turn
from requisite_hub.models.writer import Draft, Writer

LARGEST_EVENT = 64 << 20
MOST_PAUSES = 10
"""How often a turn that its provider has paused is continued. After that it counts as cut off."""
MOST_MENDS = 4
"""How often a request that was refused for its form is sent again in another."""
_OF_ONE_REQUEST = re.compile(rb"content-length$|x-stainless-", re.IGNORECASE)
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


@functools.lru_cache(1)
def _pool(_loop: asyncio.AbstractEventLoop) -> httpx2.AsyncClient:
    # No redirects: a key in a header of the provider's own would follow one to any host.
    limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=4)
    # No cookies: they would pass between the accounts that share this pool.
    return httpx2.AsyncClient(limits=limits, cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))


class Adapter(Model):
    """One model on one API. It is made in a thread, since that imports an SDK, and used on the hub's loop."""

    writes: type[Writer]
    assembly: Callable[[], Assembly]
    connection_error: type[Exception] = httpx2.HTTPError
    """What the SDK wraps a failure of the connection in."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.name = endpoint.name
        self.http = _pool(portal.loop())
        self.timeout = httpx2.Timeout(endpoint.settings.timeout, connect=min(10, endpoint.settings.timeout))
        self._writer = self.writes(endpoint, endpoint.profile)
        self._envelope: httpx2.Request | None = None
        """The address and headers that the SDK gave the first request. Making them takes a third of a turn."""

    @abstractmethod
    async def send(self, body: bytes, stream: bool) -> httpx2.Response:
        """Returns the answer, with its body unread or read, whatever its status."""

    @abstractmethod
    def read(self, answer: Json) -> Turn:
        """Reads a whole answer."""

    def rescue(self, error: ModelError) -> Turn | None:
        """Returns the turn that an error stands for, if it stands for one."""
        return None

    async def respond(self, request: Request) -> Response:
        writer = self._writer
        mends = itertools.count(1)
        while True:
            draft = writer.draft(request, stream=False)
            try:
                with self._failing():
                    return await self._respond(request, writer, draft)
            except ModelError as error:
                if turn := self.rescue(error):
                    return self._response(request, turn, writer, None)
                writer = self._mended(error, request, writer, draft, next(mends), stream=False)

    async def stream(self, request: Request) -> AsyncGenerator[Delta | Response, None]:
        writer = self._writer
        for mends in itertools.count(1):
            draft = writer.draft(request, stream=True)
            seen = set()
            try:
                with self._failing():
                    async with contextlib.aclosing(self._stream(request, writer, draft)) as items:
                        async for item in items:
                            seen.add(getattr(item, "kind", ""))
                            yield item
                return
            except ModelError as error:
                if "tool_call" not in seen and (turn := self.rescue(error)):
                    response = self._response(request, turn, writer, None)
                    for delta in response.message.deltas():
                        yield delta
                    yield response
                    return
                if seen:
                    raise
                writer = self._mended(error, request, writer, draft, mends, stream=True)

    def _mended(
        self, error: ModelError, request: Request, writer: Writer, sent: Draft, mends: int, *, stream: bool
    ) -> Writer:
        """Returns a writer whose body the provider may take. Raises the error if there is none."""
        if type(error) is not ModelError or error.status is None or mends > MOST_MENDS:
            raise error
        said = f"{error} {to_text(error.details)}"
        if REFUSED_REASONING.search(said):
            writer.forget_reasoning(request.messages)
            if writer.draft(request, stream).body != sent.body:
                log.info("Asking again without earlier reasoning: %s", error)
                return writer
        for lesson in LESSONS:
            if not re.search(lesson.said, said, re.IGNORECASE):
                continue
            taught = self.writes(self.endpoint, writer.profile.model_copy(update=lesson.changes))
            try:
                if taught.draft(request, stream).body == sent.body:
                    continue
            except UnsupportedOption:  # It was asked for, so it is not ours to leave out.
                raise error from None
            if lesson.lasting:
                self._writer = self.writes(self.endpoint, self._writer.profile.model_copy(update=lesson.changes))
            log.warning("Asking again with %s, which the provider's `accepts` can set: %s", lesson.changes, error)
            return taught
        raise error

    async def _respond(self, request: Request, writer: Writer, draft: Draft) -> Response:
        turn = self.read(await self._whole(await self._open(draft, stream=False)))
        for _ in range(MOST_PAUSES):
            if not turn.paused:
                break
            response = await self._open(self._going_on(request, turn, writer, draft, stream=False), stream=False)
            turn = _continued(turn, self.read(await self._whole(response)), writer)
        return self._response(request, turn, writer, draft.prefix)

    async def _stream(self, request: Request, writer: Writer, draft: Draft) -> AsyncGenerator[Delta | Response, None]:
        turn: Turn | None = None
        ids: dict[int, str] = {}
        for _ in range(MOST_PAUSES + 1):
            sending = self._going_on(request, turn, writer, draft, stream=True) if turn else draft
            response = await self._open(sending, stream=True)
            try:
                async with contextlib.aclosing(self._parts(response)) as parts:
                    async for part in parts:
                        if isinstance(part, Turn):
                            turn = _continued(turn, part, writer) if turn else part
                        elif part.name:
                            ids[part.index] = part.id or _new_id()
                            name = writer.offer(request.tools).names.get(part.name, part.name)
                            yield replace(part, id=ids[part.index], name=name)
                        elif part.text:
                            yield part
            finally:
                await response.aclose()
            if not cast(Turn, turn).paused:
                break
        yield self._response(request, cast(Turn, turn), writer, draft.prefix, ids)

    def _going_on(self, request: Request, paused: Turn, writer: Writer, first: Draft, *, stream: bool) -> Draft:
        so_far = self._response(request, paused, writer, first.prefix).message
        return writer.draft(replace(request, messages=[*request.messages, so_far]), stream)

    async def _parts(self, response: httpx2.Response) -> AsyncGenerator[Delta | Turn, None]:
        if "text/event-stream" not in response.headers.get("content-type", ""):
            turn = self.read(await self._whole(response))
            for delta in Message("assistant", turn.text, tuple(turn.calls), thinking=turn.thinking).deltas():
                yield delta
            yield turn
            return
        assembly = self.assembly()
        async for event in httpx2.EventSource(response, max_event_size=LARGEST_EVENT):
            if event.data == "[DONE]":
                assembly.done = True
            elif event.data:
                data = decode(event.data)
                if data.get("error") or data.get("type") == "error" or event.event == "error":
                    raise failure(self.endpoint, data)
                for delta in assembly.feed(data):
                    yield delta
        if (answer := assembly.answer()) is None:
            raise NetworkError(f"{self.name} broke off before its answer was complete. Try again.")
        yield self.read(answer)

    async def _open(self, draft: Draft, *, stream: bool) -> httpx2.Response:
        if like := self._envelope:
            request = httpx2.Request(
                "POST", like.url, headers=like.headers, content=draft.body, extensions=like.extensions
            )
            response = await self.http.send(request, stream=True)
        elif self.endpoint.settings.identity:  # Each request has its own signature or a fresh token.
            with clouds.signing_in(self.endpoint, httpx2.HTTPError, self.connection_error):
                response = await self.send(draft.body, stream)
        else:
            response = await self.send(draft.body, stream)
            if response.is_success:  # The openai SDK takes the key out of a request that failed.
                self._envelope = _envelope_of(response.request)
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
            failed = NetworkError(redact(said))
            failed.was_sent = isinstance(cause, httpx2.ReadTimeout)
            raise failed from error
        except _MISSHAPEN as error:
            said = f"{self.name} gave no answer of the {self.writes.wire} API ({describe(error)})."
            raise ModelError(redact(f"{said} Check {url} and the adapter.")) from error

    def _response(
        self, request: Request, turn: Turn, writer: Writer, prefix: int | None, ids: dict[int, str] | None = None
    ) -> Response:
        if turn.stop == "refusal":
            if not turn.text:
                raise Refusal(f"{self.name} declined to answer. Reword the request, or use another model.")
            turn.calls = []
            turn.replay = None
        if turn.stop == "length" and turn.calls and turn.calls[-1].arguments in ("", "{}"):
            # Cut off before its first argument, it must not be run as a call that has none.
            turn.calls[-1] = replace(turn.calls[-1], arguments="{")
        calls = []
        for index, call in enumerate(turn.calls):
            call_id = call.id or (ids or {}).get(index) or _new_id()
            name = writer.offer(request.tools).names.get(call.name, call.name)
            calls.append(ToolCall(call_id, name, call.arguments or "{}"))
        raw = writer.raw(turn.text, calls, turn.replay, prefix) if turn.replay else None
        message = Message("assistant", turn.text, tuple(calls), thinking=turn.thinking, raw=raw)
        return Response(message, turn.usage, turn.cost_usd, self.name, turn.stop or ("tool_calls" if calls else "end"))


def _envelope_of(sent: httpx2.Request) -> httpx2.Request:
    """Returns a request without what belongs to one sending alone, so that it can stand for later ones."""
    envelope = httpx2.Request("POST", sent.url, extensions={"timeout": sent.extensions["timeout"]})
    envelope.headers = httpx2.Headers([pair for pair in sent.headers.raw if not _OF_ONE_REQUEST.match(pair[0])])
    return envelope


def _continued(paused: Turn, rest: Turn, writer: Writer) -> Turn:
    items = rest.replay or writer.items(Message("assistant", rest.text, tuple(rest.calls)), None, iter(()))
    return replace(
        rest,
        text=paused.text + rest.text,
        thinking="\n\n".join(filter(None, (paused.thinking, rest.thinking))),
        usage=paused.usage + rest.usage,
        replay=paused.replay + items,
    )


def _new_id() -> str:
    return f"call_{secrets.token_hex(8)}"
