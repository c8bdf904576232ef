"""The old era's HTTP sessions: their ids, their streams for notices, and their ends."""

import asyncio
import secrets
from time import monotonic

from requisite_hub._runtime.shares import Shares
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.serving.dispatch import Dispatcher
from requisite_hub.serving.gate import TurnedAway
from requisite_hub.serving.responses import HttpResponse
from requisite_hub.serving.sessions import Session

_ABANDONED = 60
"""Seconds of idleness after which a session may have to make room for a new one."""


class HttpSessions:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._sessions: dict[str, Session] = {}
        self._streams: dict[Session, asyncio.Event] = {}
        self._shares = Shares("sessions", "limits.sessions")
        self._sweeper: asyncio.TimerHandle | None = None

    def add(self, session: Session) -> str:
        """Returns the new session's id."""
        caller = session.caller
        limit = self._dispatcher.limits.sessions
        if self._shares.is_full(caller.id, limit, alone=caller is LOCAL) and not self._make_room(caller, limit):
            raise TurnedAway(503, str(self._shares.refusal(caller.id, limit)))
        key = secrets.token_hex(16)
        self._sessions[key] = session
        self._shares.add(caller.id, 1)
        if self._sweeper is None:
            self._sweep_later()
        return key

    def _make_room(self, caller: Caller, limit: int) -> bool:
        """Hosts often leave without a word. One that comes back after all is told so, and starts anew."""
        anyones = self._shares.total >= limit
        cutoff = monotonic() - _ABANDONED
        idle = [
            key
            for key, session in self._sessions.items()
            if session.used_at <= cutoff and (anyones or session.caller.id == caller.id) and self._is_idle(session)
        ]
        if idle:
            self.end(min(idle, key=lambda key: self._sessions[key].used_at))
        return bool(idle)

    def find(self, key: str, caller: Caller) -> Session:
        session = self._sessions.get(key)
        if session is None or session.caller.id != caller.id:
            raise TurnedAway(404, "Session not found. Send initialize to start a new one.")
        session.caller = caller
        session.used_at = monotonic()
        return session

    async def stream(self, session: Session, response: HttpResponse, ended: asyncio.Event) -> None:
        """Serves the stream for what belongs to no request. A new one replaces the last, which may have died."""
        if previous := self._streams.get(session):
            previous.set()
        self._streams[session] = ended
        response.open()
        session.attach(response.emit)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            response.abandon()
            raise
        finally:
            if self._streams.get(session) is ended:
                del self._streams[session]
                session.detach()
                session.used_at = monotonic()
        await response.finish(None)

    def _is_idle(self, session: Session) -> bool:
        return not session.running and session not in self._streams

    def _sweep_later(self) -> None:
        interval = min(self._dispatcher.limits.session_idle / 2, 60)
        self._sweeper = asyncio.get_running_loop().call_later(interval, self._sweep)

    def _sweep(self) -> None:
        cutoff = monotonic() - self._dispatcher.limits.session_idle
        for key, session in list(self._sessions.items()):
            if session.used_at <= cutoff and self._is_idle(session):
                self.end(key)
        self._sweeper = None
        if self._sessions:
            self._sweep_later()

    def end(self, key: str) -> None:
        session = self._sessions.pop(key)
        self._shares.give_back(session.caller.id)
        if stream := self._streams.get(session):
            stream.set()
        self._dispatcher.end(session)

    def end_streams(self) -> None:
        for session, stream in self._streams.items():
            session.detach()
            stream.set()

    def close(self) -> None:
        for key in list(self._sessions):
            self.end(key)
