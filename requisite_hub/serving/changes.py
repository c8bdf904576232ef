"""Tells hosts that a list has changed: old-era sessions unasked, new-era ones on their listen streams."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.shares import Shares
from requisite_hub.config.limits import Limits
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError
from requisite_hub.namespace.resources import Resources
from requisite_hub.policy.callers import Callers
from requisite_hub.serving.dispatch import needed
from requisite_hub.serving.sessions import NewRequest, Session
from requisite_hub.serving.tasks import require_tasks_extension
from requisite_hub.serving.tools import ToolMethods
from requisite_hub.wire import messages, protocol

_KINDS = ("tools", "prompts", "resources")
_BURST = 0.05
"""Changes this close together are announced once."""


@dataclass(eq=False)
class _Listener:
    session: Session
    kinds: set[str]
    announce: Callable[[str], None]
    tools: Sequence[Json] | None = None
    """The list that it has last heard of, if any."""


class Changes:
    def __init__(
        self, callers: Callers, tools: ToolMethods, resources: Resources, limits: Callable[[], Limits]
    ) -> None:
        self._callers = callers
        self._tools = tools
        self._resources = resources
        self._listeners: dict[object, _Listener] = {}
        self._changed: dict[str | None, set[str]] = {}
        """The kinds of list that have changed, for one caller or, under None, for all."""
        self._shares = Shares("subscriptions", "limits.subscriptions")
        self._limits = limits
        self._announcing: asyncio.Task[None] | None = None
        self._closing: asyncio.Event = asyncio.Event()

    def forget(self, key: object) -> None:
        self._listeners.pop(key, None)

    def add(self, session: Session) -> None:
        self._listeners[session] = _Listener(session, set(), session.announce)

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

    def _take_share(self, context: CallContext) -> Callable[[], None]:
        caller = context.caller
        self._shares.take(caller.id, self._limits().subscriptions, alone=caller is LOCAL)
        return lambda: self._shares.give_back(caller.id)

    async def subscribe(self, uri: str, updated: Callable[[Json], None], context: CallContext) -> Callable[[], None]:
        """Subscribes to a resource, within the caller's share. Returns what ends the subscription."""
        subscribe = functools.partial(self._resources.subscribe, uri, updated, context, self._callers.renew)
        with contextlib.ExitStack() as endings:
            endings.callback(self._take_share(context))
            endings.callback(await self._callers.under_present_rules(context, subscribe))
            return endings.pop_all().close

    async def listen(self, params: Json, context: CallContext) -> Result:
        wanted = needed(params, "notifications", dict)
        host = context.host
        assert isinstance(host, NewRequest)
        if "taskIds" in wanted:
            require_tasks_extension(host, "Listening to tasks")
        meta = {protocol.SUBSCRIPTION_KEY: context.request_id}

        def notify(method: str, notice: Json | None = None) -> None:
            notice = notice or {}
            host.send(messages.notice(method, {**notice, "_meta": notice.get("_meta", {}) | meta}))

        kinds = tuple(kind for kind in _KINDS if wanted.get(f"{kind}ListChanged") is True)
        honoured: Json = {f"{kind}ListChanged": True for kind in kinds}
        endings: list[Callable[[], None]] = [self._take_share(context), lambda: self.forget(host)]
        early: list[Json] | None = []

        def updated(notice: Json) -> None:
            if early is None:
                notify("notifications/resources/updated", notice)
            else:
                early.append(notice)

        try:
            uris = wanted.get("resourceSubscriptions")
            for uri in dict.fromkeys(map(str, uris)) if isinstance(uris, list) else ():
                try:
                    endings.append(await self.subscribe(uri, updated, context))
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

    def changed(self, kind: str, caller: str | None = None) -> None:
        """Notes that a kind of list has changed, for everyone or for one caller."""
        if self._listeners:
            self._changed.setdefault(caller, set()).add(kind)
            if self._announcing is None or self._announcing.done():
                self._announcing = portal.spawn(self._announce())

    async def _announce(self) -> None:
        while self._changed:
            await asyncio.sleep(_BURST)
            changed = self._changed
            self._changed = {}
            for_all = changed.get(None, set())
            for listener in list(self._listeners.values()):
                kinds = for_all.union(changed.get(listener.session.caller.id, ())) & listener.kinds
                for kind in kinds:
                    if kind != "tools" or self._tools_differ(listener):
                        listener.announce(f"notifications/{kind}/list_changed")
                if "tools" in kinds:
                    await asyncio.sleep(0)  # Each may have had a table built, and calls are waiting.

    def _tools_differ(self, listener: _Listener) -> bool:
        """A change outside a caller's profile is none of their business."""
        session = listener.session
        context = CallContext(session.caller, self._callers.profile_of(session.caller), session)
        before, listener.tools = listener.tools, self._tools.known(context)
        return before is not listener.tools and before != listener.tools

    def end_streams(self) -> None:
        self._closing.set()
        self._closing = asyncio.Event()
