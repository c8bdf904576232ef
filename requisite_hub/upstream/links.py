"""Which link to a server each caller and session has. A link that nobody uses any more is let go."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import to_text
from requisite_hub.config.variables import names_in
from requisite_hub.core.context import LOCAL, CallContext, Caller, Host
from requisite_hub.upstream.capacity import Capacity
from requisite_hub.upstream.catalog import Catalog, Catalogs
from requisite_hub.upstream.link import Common, Link
from requisite_hub.upstream.server import Server

_SWEEP = 60
"""Seconds for which a link that holds no connection is kept."""
_ATTRIBUTE = "caller.attributes."


class Links:
    """A caller's supervisor is the link through which their catalog is known before they have one of their own.

    That is the main link, unless the server is personal: then each caller has one.
    """

    def __init__(self, server: Server, capacity: Capacity, review: Callable[[Catalog], Awaitable[None]]) -> None:
        self._server = server
        self._common = Common(server, capacity, Catalogs(), review, self._stopped)
        variables = names_in(server.settings.definition)
        self.uses_secrets = any(name.startswith("caller.secrets.") for name in variables)
        self._attributes = sorted(name.removeprefix(_ATTRIBUTE) for name in variables if name.startswith(_ATTRIBUTE))
        self._main: Link | None = None
        self._of_callers: dict[object, Link] = {}
        self._of_sessions: dict[Host, dict[object, Link]] = {}
        self._ended_sessions: weakref.WeakSet[Host] = weakref.WeakSet()
        self._closing: set[asyncio.Task[None]] = set()
        self._sweep: asyncio.TimerHandle | None = None
        self._is_retired = False

    def values(self) -> list[Link]:
        return [*self._of_callers.values(), *(link for own in self._of_sessions.values() for link in own.values())]

    def own(self, context: CallContext) -> Link:
        """Returns the link that a caller's requests take, and makes it if need be."""
        # Most calls are of these two kinds, so they are spared the rest.
        session = context.host.lasting_session
        if session is None or session is self._server.environment.sole_host:
            if context.caller is LOCAL and self._main:
                return self._main
        elif (links := self._of_sessions.get(session)) and not self.uses_secrets and context.caller.id in links:
            return links[context.caller.id]
        caller, session = self._place(context)
        key = self._key(caller)
        link = self._existing(key, caller, session)
        if link is None:
            link = self._make(key, caller, session)
        return link

    def find(self, context: CallContext) -> Link:
        """Returns the caller's own link if they have one, and else their supervisor."""
        caller, session = self._place(context)
        return self._existing(self._key(caller), caller, session) or self.supervisor(context.caller)

    def lister(self, context: CallContext) -> Link:
        """Returns the link whose tools a caller is shown."""
        link = self.find(context)
        return link if link.lists.catalog else link.supervisor

    def supervisor(self, caller: Caller) -> Link:
        if not self._server.personal:
            caller = LOCAL
        key = self._key(caller)
        return self._existing(key, caller, None) or self._make(key, caller, None)

    def _place(self, context: CallContext) -> tuple[Caller, Host | None]:
        server = self._server
        isolation = server.settings.isolation
        if isolation != "session":
            return (LOCAL if isolation == "none" and not server.personal else context.caller), None
        session = context.host.lasting_session
        if session is None or session is server.environment.sole_host:
            return context.caller, None
        # A server that keeps nothing for a connection has nothing to keep apart.
        if self._common.has_sessions is False and session not in self._of_sessions:
            return context.caller, None
        return context.caller, session

    def _key(self, caller: Caller) -> object:
        if not self._attributes:
            return caller.id
        return caller.id, *(to_text(caller.attributes.get(name)) for name in self._attributes)

    def _existing(self, key: object, caller: Caller, session: Host | None) -> Link | None:
        links = self._of_callers if session is None else self._of_sessions.get(session)
        link = links.get(key) if links else None
        if link and self.uses_secrets and link.caller.secrets != caller.secrets:
            self._drop(link)
            return None
        return link

    def _make(self, key: object, caller: Caller, session: Host | None) -> Link:
        is_main = session is None and caller.id == LOCAL.id
        is_supervisor = is_main or (session is None and self._server.personal)
        link = Link(self._common, key, caller, session, None if is_supervisor else self.supervisor(caller))
        link.is_main = is_main
        link.stays = session is not None and session not in self._ended_sessions
        if self._is_retired:
            link.unset = link.unset or "it has been removed or changed"
        links = self._of_callers if session is None else self._of_sessions.setdefault(session, {})
        links[key] = link
        if not is_main:
            self._sweep_later()
        elif caller is LOCAL:
            self._main = link
        return link

    def _stopped(self, link: Link) -> None:
        if link.supervisor is not link and not link.is_in_use:
            self._drop(link)
        elif not link.is_main:
            self._sweep_later()

    def _sweep_later(self) -> None:
        if self._sweep is None and not self._is_retired:
            self._sweep = asyncio.get_running_loop().call_later(_SWEEP, self._drop_unused)

    def _drop_unused(self) -> None:
        self._sweep = None
        links = self.values()
        supervising = {link.supervisor for link in links if link.supervisor is not link}
        for link in links:
            if link.is_main or link.instance.state != "stopped":
                continue
            if link in supervising or link.is_in_use or monotonic() - link.instance.used_at < _SWEEP:
                self._sweep_later()
            else:
                self._drop(link)

    def _drop(self, link: Link, *, drain: bool = True) -> None:
        links = self._of_callers if link.session is None else self._of_sessions.get(link.session, {})
        if links.get(link.key) is not link:
            return
        del links[link.key]
        if link is self._main:
            self._main = None
        if link.session is not None and not links:
            del self._of_sessions[link.session]
        closing = portal.spawn(link.close(drain=drain))
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        own = link.lists.catalog
        usual = link.supervisor.lists.catalog
        if own and usual and own.tools is not usual.tools:
            self._server.environment.changed("tools")

    def forget(self, session: Host) -> None:
        self._ended_sessions.add(session)  # A durable run may go on calling in its name.
        for link in list(self._of_sessions.get(session, {}).values()):
            self._drop(link)

    async def disconnect(self, caller_id: str) -> None:
        """Ends all of one caller's links now."""
        for link in self.values():
            if link.caller.id == caller_id and (self._server.personal or not link.is_main):
                self._drop(link, drain=False)
                await link.close()

    async def close(self, *, drain: bool) -> None:
        self._is_retired = True
        if self._sweep:
            self._sweep.cancel()
        await asyncio.gather(*(link.close(drain=drain) for link in self.values()))
        if not drain:
            await portal.stop(*self._closing)
        elif self._closing:
            await asyncio.wait(self._closing)
