"""The handshake of each era, and the other requests about the connection itself."""

from collections.abc import Callable

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import ProtocolError
from requisite_hub.policy.guard import Guard
from requisite_hub.serving.dispatch import needed
from requisite_hub.serving.instructions import instructions_for
from requisite_hub.serving.sessions import Session, client_of
from requisite_hub.wire import protocol

_GRACE = 1.5
"""Seconds that a server with nothing saved may hold up the handshake, which is the one chance to pass on its
instructions."""
_CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_OLD_TASKS: Json = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}


def session_of(context: CallContext) -> Session:
    session = context.host.session
    assert isinstance(session, Session)
    return session


class Handshake:
    def __init__(self, guard: Guard, met: Callable[[Session], None]) -> None:
        """`met` is told of each old-era session once its capabilities are known."""
        self._guard = guard
        self._met = met

    async def initialize(self, params: Json, context: CallContext) -> Result:
        session, asked = session_of(context), needed(params, "protocolVersion")
        is_phps_empty_object = params.get("capabilities") == []
        session.capabilities = {} if is_phps_empty_object else needed(params, "capabilities", dict)
        session.version = asked if asked in protocol.OLD_VERSIONS else protocol.OLD_VERSIONS[-1]
        session.question_timeout = self._guard.namespace.pool.environment.config.settings.limits.question_timeout
        session.modern = False
        client = params.get("clientInfo")
        session.client = str(client.get("name", "")) if isinstance(client, dict) else ""
        self._met(session)
        capabilities = {**_CAPABILITIES, "tasks": _OLD_TASKS, "extensions": {protocol.APPS_EXTENSION: {}}}
        greeting = {"protocolVersion": session.version, "capabilities": capabilities, "serverInfo": protocol.INFO}
        return Result(greeting | await self._instructions(context))

    async def discover(self, params: Json, context: CallContext) -> Result:
        capabilities = {**_CAPABILITIES, "extensions": {protocol.APPS_EXTENSION: {}, protocol.TASKS_EXTENSION: {}}}
        greeting = {"supportedVersions": list(protocol.NEW_VERSIONS), "capabilities": capabilities}
        return Result(greeting | await self._instructions(context))

    async def _instructions(self, context: CallContext) -> Json:
        await self._guard.namespace.wait_for_catalogs(context, _GRACE)
        text = instructions_for(self._guard, context, client_of(context)).text
        return {"instructions": text} if text else {}

    async def ping(self, params: Json, context: CallContext) -> Result:
        return Result({})

    async def set_level(self, params: Json, context: CallContext) -> Result:
        if params.get("level") not in protocol.LOG_LEVELS:
            raise ProtocolError(protocol.INVALID_PARAMS, f"'level' must be one of {', '.join(protocol.LOG_LEVELS)}.")
        session_of(context).log_level = params["level"]
        return Result({})

    def roots_changed(self, session: Session) -> None:
        self._guard.namespace.pool.roots_changed(session)
