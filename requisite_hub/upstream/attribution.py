"""Works out whose call an old-era server's question is about. On stdio and SSE, the question does not say.

It belongs to one of the calls in flight when it arrived, and that call cannot finish while it waits. So the hub waits
until the unfinished ones are all one host's, and refuses the question rather than guess.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from time import monotonic

from requisite_hub.core.context import CallContext, Host
from requisite_hub.errors import ProtocolError, Unavailable
from requisite_hub.upstream.transport import Pending
from requisite_hub.wire.messages import Id
from requisite_hub.wire.protocol import INTERNAL_ERROR

_AMBIGUITY = 30
"""Seconds that a question waits for other hosts' calls to finish."""
_TURN = 60
"""Seconds that a call waits for its turn."""
_STOPS_WITHIN, _MAY_GO_ON = 5, 600
"""Seconds for which a cancelled call may still ask: at any server, and at one seen to finish such calls."""


def _sessions(suspects: list[Pending]) -> set[object]:
    return {suspect.context.host.session for suspect in suspects if suspect.context}


class Attribution:
    def __init__(self) -> None:
        self.pending: dict[Id, Pending] = {}
        """The connection's requests in flight."""
        self.quiet: set[str] = set()
        """Tools that have finished without asking."""
        self._asking: set[str] = set()
        self._turns: dict[str, _Turn] = {}
        self._abandoned: dict[Id, Pending] = {}
        self._ignores_cancellation = False
        self._undecided = 0

    def suspects(self) -> list[Pending]:
        return [*self._abandoned.values(), *(call for call in self.pending.values() if call.context)]

    def abandon(self, request_id: Id, call: Pending) -> None:
        """Nobody waits for this call any more, but the server may still be at work on it."""
        self._abandoned[request_id] = _ghost(call)
        seconds = _MAY_GO_ON if self._ignores_cancellation else _STOPS_WITHIN
        asyncio.get_running_loop().call_later(seconds, self._abandoned.pop, request_id, None)

    def late_reply(self, request_id: Id | None, *, is_result: bool) -> bool:
        """Whether the reply is to an abandoned call."""
        if ghost := self._abandoned.pop(request_id or "", None):
            ghost.future.set_result({})
            self._ignores_cancellation |= is_result
        return ghost is not None

    async def narrow(self, suspects: list[Pending]) -> list[Pending]:
        arrived = monotonic()
        if len(_sessions(suspects)) < 2:
            return suspects
        self._undecided += 1
        try:
            # With a question open for every host, none of their calls will finish. Refusing one frees the others.
            stuck = self._undecided >= len(_sessions(suspects))
            while len(_sessions(suspects)) > 1:
                deadline = arrived + (_STOPS_WITHIN if any(suspect.abandoned for suspect in suspects) else _AMBIGUITY)
                if stuck or monotonic() >= deadline:
                    self.quiet.clear()  # A tool that seemed quiet asks after all.
                    raise ProtocolError(INTERNAL_ERROR, "The hub cannot tell whose call asks this. Call again.")
                futures = [suspect.future for suspect in suspects]
                await asyncio.wait(futures, timeout=deadline - monotonic(), return_when=asyncio.FIRST_COMPLETED)
                # A call that was cancelled meanwhile stays under suspicion. Only an answer clears one.
                suspects = [
                    _ghost(s) if s.future.cancelled() else s
                    for s in suspects
                    if s.future.cancelled() or not s.future.done()
                ]
        finally:
            self._undecided -= 1
        return suspects

    def asked(self, host: Host) -> None:
        for turn in self._turns.values():
            turn.asked |= turn.session is host.session

    @contextlib.asynccontextmanager
    async def turn(self, name: str, context: CallContext) -> AsyncIterator[None]:
        """Hosts take turns at a tool that may ask, since two questions at once could not be told apart."""
        key, session = "" if name in self._asking else name, context.host.session
        turn = self._turns.setdefault(key, _Turn())
        try:
            with context.pauses:  # The call has not been sent, so this is none of the server's time.
                async with asyncio.timeout(_TURN):
                    # Its question would be refused while another host's cancelled call may still ask.
                    deadline = monotonic() + (_TURN if name in self._asking else _STOPS_WITHIN)
                    while _sessions(list(self._abandoned.values())) - {session} and monotonic() < deadline:
                        await asyncio.sleep(0.1)
                    while turn.calls and turn.session is not session and name not in self.quiet:
                        await turn.free.wait()
        except TimeoutError:
            raise Unavailable("it is busy with another host's question. Try again.") from None
        if name in self.quiet:
            yield
            return
        turn.session, turn.calls = session, turn.calls + 1
        turn.free.clear()
        try:
            yield
            (self._asking if turn.asked or not key else self.quiet).add(name)
        finally:
            turn.calls -= 1
            if not turn.calls:
                turn.free.set()
                turn.session = None


def _ghost(call: Pending) -> Pending:
    ghost = Pending(call.context, None, call.id)
    ghost.abandoned = True
    return ghost


class _Turn:
    def __init__(self) -> None:
        self.session: object = None
        self.calls = 0
        self.asked = False
        self.free = asyncio.Event()
