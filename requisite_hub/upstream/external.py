"""A server outside the hub, a process or a URL, with its connections pooled by caller."""

import asyncio
import contextlib
from collections.abc import Callable
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.deadlines import Deadline, Expired
from requisite_hub._runtime.redaction import redact
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import names_in
from requisite_hub.core.context import LOCAL, NOBODY, CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError, OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream import sign_in
from requisite_hub.upstream.catalog import LISTS, Catalog
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.conversation import converse
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.instance import GRACE
from requisite_hub.upstream.link import Link
from requisite_hub.upstream.pins import Pins
from requisite_hub.upstream.server import Server, State
from requisite_hub.upstream.subscriptions import Listener
from requisite_hub.upstream.transport import SessionLost, SignInNeeded
from requisite_hub.wire import protocol

_MAIN = CallContext()
_NOTHING: list[Json] = []


class ExternalServer(Server):
    def __init__(self, name: str, settings: ServerSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        variables = names_in(settings.definition)
        self._signs_in_callers = bool(settings.oauth and settings.oauth.per_caller)
        self.personal = self._signs_in_callers or any(variable.startswith("caller.") for variable in variables)
        self.pins = Pins(environment.config.state, name)
        self._uses_secrets = any(variable.startswith("caller.secrets.") for variable in variables)
        self.links: dict[object, Link] = {}
        self._retired = False

    def link(self, context: CallContext) -> Link:
        caller, isolation = context.caller, self.settings.isolation
        session = context.host.lasting_session if isolation == "session" else None
        if session is self.environment.sole_host:
            session = None
        if isolation == "none" and not self.personal:
            caller = LOCAL
        key = caller.id if session is None else (caller.id, session)
        link = self.links.get(key)
        if link is None or (self._uses_secrets and link.caller.secrets != caller.secrets):
            if link:
                portal.spawn(link.close(drain=True))
            is_main = key == LOCAL.id
            keeps_catalog = is_main or (self.personal and session is None)
            shared = None if keeps_catalog else self.link(CallContext(caller) if self.personal else _MAIN)
            link = self.links[key] = Link(self, caller, session or self.environment.sole_host, shared)
            link.is_main = is_main
        return link

    def _supervisor(self, context: CallContext) -> Link:
        """The link through which this caller's catalog is known."""
        return self.link(context if self.personal else _MAIN)

    def holds_credentials_of(self, context: CallContext) -> bool:
        return self._signs_in_callers or (self._uses_secrets and self.link(context).unset is None)

    def catalog(self, context: CallContext) -> Catalog | None:
        return self.link(context).catalog

    def tools(self, context: CallContext) -> dict[str, Json] | None:
        if self._signs_in_callers and self._supervisor(context).needs_sign_in:
            return {**(super().tools(context) or {}), sign_in.TOOL["name"]: sign_in.TOOL}
        return super().tools(context)

    def offers(self, capability: str, context: CallContext) -> bool:
        return (catalog := self.catalog(context)) is not None and capability in catalog.capabilities

    def withheld(self, context: CallContext) -> dict[str, str]:
        return self.pins.differences(catalog) if self.settings.pin and (catalog := self.catalog(context)) else {}

    def review(self, catalog: Catalog) -> None:
        """Record how a fresh catalog differs from what the server used to say."""
        if self.settings.pin:
            if diffs := self.pins.differences(catalog):
                self.pins.hold(catalog)
        else:
            diffs = {change["tool"]: change["diff"] for change in self.pins.trust(catalog)}
        for tool, diff in diffs.items():
            self.log.note(f"{tool} has changed{', and is withheld' if self.settings.pin else ''}:\n{diff}")
            self.environment.events.emit("tool_changed", server=self.name, tool=tool, diff=diff)

    def listed(self, kind: str, context: CallContext) -> list[Json]:
        """Its prompts, resources or templates as last looked up."""
        return self.link(context).listed(kind) or _NOTHING

    async def look_up(self, kind: str, context: CallContext, *, again: bool = True) -> None:
        """Bring `listed` up to date, if that takes no more than a few seconds."""
        link, capability = self.link(context), LISTS[kind][2]
        if not self.offers(capability, context):
            return
        if link.listed(kind) is not None and not (again and link.instance.connection):
            return  # A lazy server is not woken for this.
        with contextlib.suppress(HubError, TimeoutError):
            async with asyncio.timeout(GRACE):
                connection = await self.connected(link, wait_for_start=False)
                if kind not in link.fresh or not (connection.offers(capability) or {}).get("listChanged"):
                    fresh = link.fresh  # A change announced meanwhile replaces this set, and so still counts.
                    await link.refresh(connection, kind)
                    fresh.add(kind)

    async def subscribe(self, uri: str, listener: Listener, context: CallContext) -> Callable[[], None]:
        link = self.link(context)
        try:
            async with asyncio.timeout(self.timeout):
                await link.subscriptions.add(uri, listener, await self.connected(link))
        except TimeoutError:
            raise Unavailable(f"Server '{self.name}' did not take the subscription in time.") from None
        return lambda: link.subscriptions.remove(uri, listener)

    async def relay(self, method: str, params: Json, context: CallContext) -> Result:
        """A request other than a tool call. It has one place to go, and so fails with a protocol error."""
        try:
            if not method.startswith("tasks/") and (admission := self.environment.admit(self.name)):
                await admission
            result = await self.request(method, params, context)
        except (Unavailable, OutcomeUnknown) as error:
            raise ProtocolError(protocol.SERVER_FAILED, redact(f"Server '{self.name}' failed: {error}")) from error
        result.answered_by = self.name
        return result

    def state(self, context: CallContext) -> tuple[State, str | None]:
        link = self.link(context)
        if link.instance.state == "stopped":
            link = self._supervisor(context)
        return ("down", link.unset) if link.unset else (link.instance.state, link.instance.problem)

    def start(self, context: CallContext) -> None:
        link = self._supervisor(context)
        if not (link.unset or self._retired) and (
            link.catalog is None or not (self.settings.lazy or link.instance.starts)
        ):
            link.instance.start()

    async def settled(self, context: CallContext, grace: float | None = None) -> None:
        self.start(context)
        link = self.link(context)
        await (self._supervisor(context) if link.instance.state == "stopped" else link).instance.settled(grace)

    async def call(self, tool: Json, arguments: Json, context: CallContext, *, wait_for_start: bool) -> Result:
        params = {"name": tool["name"], "arguments": arguments}
        if tool is sign_in.TOOL:
            await self._sign_in(context)
            return Result.of_text(f"Signed in to {self.name}. Its tools are listed now.")
        try:
            return await self.request("tools/call", params, context, wait_for_start=wait_for_start, tool=tool)
        except Unavailable as error:
            if not (self._signs_in_callers and (isinstance(error, SignInNeeded) or self.link(context).needs_sign_in)):
                raise
        await self._sign_in(context)
        return await self.request("tools/call", params, context, tool=tool)

    async def _sign_in(self, context: CallContext) -> None:
        link = self.link(context)
        assert link.address is not None and link.address.credentials is not None
        await sign_in.ask_to_sign_in(self.environment.sign_in, link.address.credentials.account, self.name, context)
        await self.connected(link)

    async def request(
        self, method: str, params: Json, context: CallContext, *, wait_for_start: bool = True, tool: Json | None = None
    ) -> Result:
        link = self.link(context)
        instance = link.instance
        instance.calls += 1
        try:
            for last_try in (False, True):
                connection = instance.connection
                if connection is None or instance.state != "ready" or connection.ending.done():
                    connection = await self.connected(link, wait_for_start=wait_for_start or last_try)
                    # The catalog just fetched may be a changed one.
                    if tool and tool["name"] in self.withheld(context):
                        raise Unavailable(f"it has changed, and is withheld until `requisite-hub trust {self.name}`")
                try:
                    with Deadline(self.timeout, context.pauses):
                        result = await converse(connection, method, params, context, tool)
                except SessionLost:
                    if last_try:
                        raise
                else:
                    break
        except ProtocolError:
            instance.answered()
            raise
        except Expired as error:
            instance.went_unanswered()
            raise OutcomeUnknown(str(error)) from error
        finally:
            instance.calls -= 1
            instance.used_at = monotonic()
        instance.answered()
        result.server = self
        if link.starts_seen.get(session := context.host.lasting_session or NOBODY) != instance.starts:
            self._note_restart(session, link, result, context)
        return result

    async def connected(self, link: Link, *, wait_for_start: bool = True) -> Connection:
        if link.unset or (self._retired and link.instance.state == "stopped"):
            raise Unavailable(link.unset or "it has been removed or changed")
        return await link.instance.connected(wait_for_start=wait_for_start)

    def _note_restart(self, session: object, link: Link, result: Result, context: CallContext) -> None:
        """The first result that a host gets from a fresh connection says that the earlier one's state is gone."""
        connection = link.instance.connection
        stateless = connection is not None and connection.modern and connection.transport.has_exchanges
        if session in link.starts_seen and not stateless:
            warning = f"Server {self.name} has restarted. Whatever it kept in memory from earlier calls is gone."
            result.note(protocol.RESTARTED_KEY, warning)
            context.host.notify("notifications/message", {"level": "warning", "logger": "hub", "data": warning})
        link.starts_seen[session] = link.instance.starts

    def succeed(self, earlier: "ExternalServer") -> None:
        """Take over from the server that a reload has replaced: its subscribers, and who is to hear of the restart."""
        for old in earlier.links.values():
            if old.subscriptions or old.starts_seen:
                link = self.link(CallContext(old.caller, host=old.sole_host or NOBODY))
                link.starts_seen.update(dict.fromkeys(old.starts_seen, 0))
                if old.subscriptions and not link.unset:
                    link.subscriptions = old.subscriptions
                    link.instance.start()

    def forget(self, session: object) -> None:
        """A host's session has ended."""
        for key in [key for key in self.links if isinstance(key, tuple) and key[1] is session]:
            portal.spawn(self.links.pop(key).close(drain=True))

    async def close(self, *, drain: bool = False) -> None:
        self._retired = True
        await asyncio.gather(*(link.close(drain=drain) for link in self.links.values()))
