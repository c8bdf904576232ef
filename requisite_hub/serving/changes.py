"""Tells hosts that a list has changed: old-era sessions unasked, new-era ones on their listen streams."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, Raw
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError
from requisite_hub.policy.callers import Callers
from requisite_hub.policy.resources import Resources
from requisite_hub.serving.dispatch import REQUEST_ID, needed
from requisite_hub.serving.sessions import NewRequest, Session
from requisite_hub.serving.tools import ToolMethods
from requisite_hub.wire import messages, protocol

_KINDS = ("tools", "prompts", "resources")
_BURST = 0.05
"""Changes this close together are announced once."""


@dataclass(eq=False)
class _Listener:
    session: Session
    kinds: set[str]
    notify: Callable[[str, Json | None], None]
    tools: Raw | None = None
    """The list that it has last heard of, if any."""


class Changes:
    def __init__(self, callers: Callers, tools: ToolMethods, resources: Resources) -> None:
        self._callers = callers
        self._tools = tools
        self._resources = resources
        self._listeners: dict[object, _Listener] = {}
        self._changed: set[str] = set()
        self._announcing: asyncio.Task[None] | None = None
        self._closing: asyncio.Event = asyncio.Event()

    def forget(self, key: object) -> None:
        self._listeners.pop(key, None)

    def add(self, session: Session) -> None:
        def notify(method: str, params: Json | None) -> None:
            session.send(messages.notice(method, params))

        self._listeners[session] = _Listener(session, set(), notify)

    async def list_tools(self, params: Json, context: CallContext) -> Result:
        result = await self._tools.list(params, context)
        if listener := self._listeners.get(context.host.session):
            listener.tools = self._tools.known(context)
            listener.kinds.add("tools")
        return result

    def interested(self, kind: str, context: CallContext) -> None:
        """An old-era host has listed something, so from now on a change concerns it."""
        if listener := self._listeners.get(context.host.session):
            listener.kinds.add(kind)

    async def listen(self, params: Json, context: CallContext) -> Result:
        wanted, host = needed(params, "notifications", dict), context.host
        assert isinstance(host, NewRequest)
        meta = {protocol.SUBSCRIPTION_KEY: params[REQUEST_ID]}

        def notify(method: str, notice: Json | None) -> None:
            notice = notice or {}
            host.send(messages.notice(method, {**notice, "_meta": notice.get("_meta", {}) | meta}))

        kinds = tuple(kind for kind in _KINDS if wanted.get(f"{kind}ListChanged") is True)
        honoured: Json = {f"{kind}ListChanged": True for kind in kinds}
        endings: list[Callable[[], None]] = [lambda: self.forget(host)]
        early: list[Json] | None = []

        def updated(notice: Json) -> None:
            notify("notifications/resources/updated", notice) if early is None else early.append(notice)

        try:
            uris = wanted.get("resourceSubscriptions")
            for uri in dict.fromkeys(map(str, uris)) if isinstance(uris, list) else ():
                try:
                    endings.append(await self._resources.subscribe(uri, updated, context))
                    honoured.setdefault("resourceSubscriptions", []).append(uri)
                except HubError:
                    continue  # The acknowledgement leaves it out, which tells the host.
            notify("notifications/subscriptions/acknowledged", {"notifications": honoured})
            missed, early = early or [], None
            for notice in missed:
                updated(notice)
            self._listeners[host] = listener = _Listener(host.session, set(kinds), notify)
            listener.tools = self._tools.known(context)
            await self._closing.wait()
        finally:
            for end in endings:
                end()
        return Result({"_meta": meta})

    def changed(self, kind: str) -> None:
        if self._listeners:
            self._changed.add(kind)
            if self._announcing is None or self._announcing.done():
                self._announcing = portal.spawn(self._announce())

    async def _announce(self) -> None:
        while self._changed:
            await asyncio.sleep(_BURST)
            kinds, self._changed = self._changed, set()
            for listener in list(self._listeners.values()):
                for kind in kinds.intersection(listener.kinds):
                    if kind != "tools" or self._tools_differ(listener):
                        listener.notify(f"notifications/{kind}/list_changed", None)

    def _tools_differ(self, listener: _Listener) -> bool:
        """A change outside a caller's profile is none of their business."""
        session = listener.session
        context = CallContext(session.caller, self._callers.profile_of(session.caller), session)
        before, listener.tools = listener.tools, self._tools.known(context)
        return before is not listener.tools and before != listener.tools

    def end_streams(self) -> None:
        self._closing.set()
        self._closing = asyncio.Event()
