"""A server outside the hub, a process or a URL, with a connection for each session or caller."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import names_in
from requisite_hub.core.context import NOBODY, CallContext, Caller, Host
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError, OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream import sign_in
from requisite_hub.upstream.capacity import Capacity
from requisite_hub.upstream.catalog import Catalog
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.instance import GRACE
from requisite_hub.upstream.link import Link
from requisite_hub.upstream.links import Links
from requisite_hub.upstream.listing import KINDS
from requisite_hub.upstream.pins import Pins
from requisite_hub.upstream.problems import problem_of, shown_to
from requisite_hub.upstream.sender import Sender
from requisite_hub.upstream.server import Server, State
from requisite_hub.upstream.subscriptions import Listener
from requisite_hub.upstream.transport import SignInNeeded
from requisite_hub.wire import protocol

if TYPE_CHECKING:
    from requisite_hub.upstream.oauth import Account

FIRST_LIST = 10.0
"""Seconds that a host waits for prompts or resources of which no earlier list is known."""
_NOTHING: list[Json] = []


class ExternalServer(Server):
    def __init__(self, name: str, settings: ServerSettings, environment: Environment, capacity: Capacity) -> None:
        self.pins = Pins(environment.config, name, settings)
        self._is_pinned = settings.pin
        super().__init__(name, settings, environment)
        self.signs_in_callers = bool(settings.oauth and settings.oauth.per_caller)
        variables = names_in(settings.definition)
        self.personal = self.signs_in_callers or any(variable.startswith("caller.") for variable in variables)
        self.links = Links(self, capacity, self._review)
        self._sender = Sender(self, self.links, capacity)
        self._reviewed: weakref.WeakSet[Catalog] = weakref.WeakSet()
        self._last_with_sign_in: tuple[dict[str, Json], dict[str, Json]] = {}, {}

    def configure(self, settings: ServerSettings) -> None:
        if settings.pin != self._is_pinned:
            self.pins = Pins(self.environment.config, self.name, settings)
            self._is_pinned = settings.pin
            self._reviewed.clear()
        super().configure(settings)

    # What it offers

    def catalog(self, context: CallContext) -> Catalog | None:
        return self.links.find(context).catalog

    def tools(self, context: CallContext) -> dict[str, Json] | None:
        tools = super().tools(context)
        if self.signs_in_callers and self.links.supervisor(context.caller).needs_sign_in:
            return sign_in.ONLY_TOOL if tools is None else self._with_sign_in(tools)
        return tools

    def _with_sign_in(self, tools: dict[str, Json]) -> dict[str, Json]:
        if self._last_with_sign_in[0] is not tools:
            self._last_with_sign_in = tools, tools | sign_in.ONLY_TOOL
        return self._last_with_sign_in[1]

    def offers(self, capability: str, context: CallContext) -> bool:
        return (catalog := self.catalog(context)) is not None and capability in catalog.capabilities

    def withheld(self, context: CallContext) -> dict[str, str]:
        return self.pins.withheld(catalog) if self._is_pinned and (catalog := self.catalog(context)) else {}

    def _as_trusted(self, catalog: Catalog) -> dict[str, Json]:
        return self.pins.as_trusted(catalog)

    async def _review(self, catalog: Catalog) -> None:
        """Records how a fresh list of tools differs from what the server used to say."""
        for other in self._reviewed:
            if other.tools is catalog.tools and other.instructions == catalog.instructions:
                self._reviewed.add(catalog)
                return
        diffs = await self.pins.review(catalog)
        self._reviewed.add(catalog)
        self._checked.clear()
        for tool, diff in diffs.items():
            self.log.note(f"{tool} has changed{', and is withheld' if self._is_pinned else ''}:\n{diff}")
            self.environment.events.emit("tool_changed", server=self.name, tool=tool, diff=diff)

    async def refresh_pins(self) -> None:
        """Takes up a `trust` from another process."""
        if await self.pins.refresh():
            self._checked.clear()
            self.environment.changed("tools")

    async def look_again(self, context: CallContext) -> None:
        link = self.links.lister(context)
        if link.lists.is_stale("tools", is_announced=False, is_urgent=True) and not link.instance.is_held:
            await link.renew_tools(GRACE)

    def _lister(self, kind: str, context: CallContext) -> Link:
        """A caller who has yet to call is shown the supervisor's list, unless another's calls may have shaped it."""
        link = self.links.own(context)
        usual = link.supervisor
        if link.instance.state != "stopped" or link.lists.listed(kind) is not None:
            return link
        is_theirs = usual.caller.id == context.caller.id and kind != "resources"
        return usual if is_theirs or not usual.was_called else link

    def listed(self, kind: str, context: CallContext) -> list[Json]:
        """Returns its prompts, resources or templates as last looked up."""
        if not self.offers(KINDS[kind].capability, context):
            return _NOTHING
        return self._lister(kind, context).lists.listed(kind) or _NOTHING

    async def look_up(self, kind: str, context: CallContext, *, again: bool = True) -> None:
        """Brings `listed` up to date. A list that takes more than a few seconds is announced when it comes."""
        if not self.offers(KINDS[kind].capability, context):
            return
        link = self._lister(kind, context)
        connection = link.instance.connection
        if link.lists.listed(kind) is None:
            await link.lists.renewed(kind, FIRST_LIST, connection)
        elif again and connection and link.is_stale(kind, connection):  # A sleeping server is not woken for this.
            await link.lists.renewed(kind, GRACE, connection)

    async def subscribe(self, uri: str, listener: Listener, context: CallContext) -> Callable[[], None]:
        link = self.links.own(context)
        try:
            async with asyncio.timeout(self.timeout):
                connection = await link.connected()
                context.rules.confirm()
                await link.subscriptions.add(uri, listener, connection)
        except TimeoutError:
            raise Unavailable(f"Server '{self.name}' did not take the subscription in time.") from None
        except (Unavailable, OutcomeUnknown) as error:
            raise self._failed(error, context) from error
        return lambda: link.subscriptions.remove(uri, listener)

    # How it stands

    def state(self, context: CallContext) -> tuple[State, str | None]:
        link = self.links.find(context)
        if link.instance.state == "stopped":
            link = link.supervisor
        if link.unset:
            return "down", link.unset
        problem = link.instance.problem
        return link.instance.state, problem and shown_to(context, problem)

    def notices(self, context: CallContext) -> list[str]:
        link = self.links.find(context)
        missing = dict.fromkeys([*self.links.lister(context).lists.notices(), *link.lists.notices()])
        notices = [f"Server '{self.name}' {sentence}" for sentence in missing]
        if notices and not context.oversees:  # They may name what the caller's profile hides.
            notices = [f"Some of what server '{self.name}' offers is missing. An admin can see the details."]
        credentials = link.address and link.address.credentials
        if credentials and link.instance.state == "ready" and (refusal := credentials.refusal):
            notices.append(f"Server '{self.name}' refuses calls: {refusal}")
        return [*notices, *self.pins.notices(link.catalog)]

    def down_for(self) -> dict[str, str]:
        down = {} if self.personal else super().down_for()
        for link in self.links.values():
            if link.instance.state == "down":
                down[link.caller.id] = str(link.instance.problem)
        return down

    @property
    def is_up(self) -> bool:
        if not self.personal:
            return super().is_up
        states = {link.instance.state for link in self.links.values() if not (link.unset or link.needs_sign_in)}
        return "down" not in states or "ready" in states

    def needs_sign_in(self, context: CallContext) -> bool:
        link = self.links.find(context)
        return link.needs_sign_in or link.supervisor.needs_sign_in

    def holds_credentials_of(self, context: CallContext) -> bool:
        return self.signs_in_callers or (self.links.uses_secrets and self.links.find(context).unset is None)

    # Starting and stopping

    @property
    def _starts_on_use(self) -> bool:
        if self.settings.lazy is not None:
            return self.settings.lazy
        return not self.settings.is_remote and self.environment.sole_host is not None

    def start(self, context: CallContext) -> None:
        link = self.links.supervisor(context.caller)
        if link.catalog is None or not (self._starts_on_use or link.instance.starts):
            with contextlib.suppress(Unavailable):  # A call will meet with the same, and say so.
                link.start(was_asleep=False)

    async def settled(self, context: CallContext, grace: float | None = None) -> None:
        self.start(context)
        link = self.links.find(context)
        if link.instance.state == "stopped":
            link = link.supervisor
        if grace is not None and link.catalog is None:
            if self.settings.required:
                grace = max(grace, self.settings.start_timeout)
            elif link.has_stalled and grace <= GRACE:
                return
        await link.instance.settled(grace)

    async def try_start(self, context: CallContext) -> None:
        link = self.links.supervisor(context.caller)
        await link.try_start()
        if connection := link.instance.connection:
            kinds = [kind for kind in KINDS if kind != "tools" and self.offers(KINDS[kind].capability, context)]
            await asyncio.gather(*(link.lists.renewed(kind, FIRST_LIST, connection) for kind in kinds))

    def restart(self) -> None:
        for link in self.links.values():
            if link.unset or (link.instance.state == "stopped" and not link.is_main):
                continue
            if link.supervisor is link or link.is_in_use:
                link.instance.restart()
            else:
                link.instance.stop()

    def succeed(self, earlier: "ExternalServer") -> None:
        """Takes over from the server that a reload has replaced: its subscribers, and who is to hear of the restart."""
        self._sender.lost_state = earlier._sender.lost_state
        self.restarts = earlier.restarts
        for old in earlier.links.values():
            if old.subscriptions:
                link = self.links.own(CallContext(old.caller, host=old.sole_host or NOBODY))
                with contextlib.suppress(Unavailable):
                    link.start(was_asleep=False)
                    link.subscriptions = old.subscriptions

    def forget(self, session: Host) -> None:
        self.links.forget(session)
        self._sender.lost_state.forget(session)

    async def disconnect(self, caller_id: str) -> None:
        await self.links.disconnect(caller_id)
        self._sender.lost_state.forget(caller_id)

    def account_of(self, caller_id: str) -> "Account | None":
        """Returns a caller's own standing with the server, if each caller has one."""
        address = self.links.supervisor(Caller(caller_id)).address if self.signs_in_callers else None
        return address.credentials.account if address and address.credentials else None

    async def close(self, *, drain: bool = False) -> None:
        await self.links.close(drain=drain)

    # Requests

    async def relay(self, method: str, params: Json, context: CallContext) -> Result:
        """Makes a request other than a tool call. It has one place to go, and so fails with a protocol error."""
        try:
            if not method.startswith("tasks/") and (admission := self.environment.admit(self.name)):
                await admission
            result = await self._sender.request(method, params, context)
        except (Unavailable, OutcomeUnknown) as error:
            raise self._failed(error, context) from error
        result.answered_by = self.name
        return result

    def _failed(self, error: HubError, context: CallContext) -> ProtocolError:
        problem = shown_to(context, problem_of(error))
        return ProtocolError(protocol.SERVER_FAILED, redact(f"Server '{self.name}' failed: {problem}"))

    def call(
        self, tool: Json, arguments: Arguments, context: CallContext, *, wait_for_start: bool
    ) -> Coroutine[Any, Any, Result]:
        # Not async, so that most calls have one frame less to pass.
        params = {"name": tool["name"], "arguments": arguments}
        if self.signs_in_callers:
            return self._call_signed_in(tool, params, context, wait_for_start)
        return self._sender.request("tools/call", params, context, wait_for_start=wait_for_start, tool=tool)

    async def _call_signed_in(self, tool: Json, params: Json, context: CallContext, wait_for_start: bool) -> Result:
        if tool is sign_in.TOOL:
            await self._sign_in(context)
            return Result.of_text(f"Signed in to {self.name}. Its tools are listed now.")
        try:
            return await self._sender.request("tools/call", params, context, wait_for_start=wait_for_start, tool=tool)
        except Unavailable as error:
            if not (isinstance(error, SignInNeeded) or self.needs_sign_in(context)):
                raise
        await self._sign_in(context)
        return await self._sender.request("tools/call", params, context, tool=tool)

    async def _sign_in(self, context: CallContext) -> None:
        link = self.links.supervisor(context.caller)
        if link.address is None or link.address.credentials is None:
            raise Unavailable(link.unset)
        account = link.address.credentials.account
        await sign_in.ask_to_sign_in(self.environment.sign_in, account, self.name, context, link.sign_ins)
        try:
            await link.connected()
        except Unavailable as error:
            raise Unavailable(shown_to(context, problem_of(error))) from error
