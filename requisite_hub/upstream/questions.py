"""Takes a server's questions (elicitation, sampling, roots) to the host whose call raised them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from time import monotonic

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import ASKABLE, MISSING_CAPABILITY, CallContext, Host
from requisite_hub.errors import ProtocolError
from requisite_hub.upstream.attribution import Attribution
from requisite_hub.upstream.tasks import OldTasks
from requisite_hub.upstream.transport import Pending
from requisite_hub.wire import protocol

_APPS = {protocol.APPS_EXTENSION: {"mimeTypes": ["text/html;profile=mcp-app"]}}
_ANYTHING: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}, "extensions": _APPS}
_APPLYING_ROOTS = 0.1
"""Seconds that a server is given to apply its roots. Nothing tells us when it has."""
_HOST_GIVES_ROOTS = 5


class Questions:
    def __init__(
        self, server: str, sole_host: Host | None, roots: list[Json] | None, tasks: OldTasks, *, is_on_stdio: bool
    ) -> None:
        """`sole_host` is the one host that this connection serves, if it serves only one."""
        self._is_on_stdio = is_on_stdio
        self.server = server
        self._sole_host = sole_host
        self._roots = roots
        self.tasks = tasks
        self._keeps_roots = False
        """It asked for roots outside any call, so it will apply the answer to all callers."""
        self.awaits_roots = False
        """It asked at start-up, and may not have applied the answer yet."""
        self._roots_apply_at = 0.0
        self._host_roots: Json = {}
        self._links: dict[str, Host] = {}
        self.attribution = Attribution()

    @cached_property
    def _roots_given(self) -> asyncio.Event:
        """Few servers ask for roots, and each caller's connection would hold one."""
        return asyncio.Event()

    def declared(self, *, plain: bool = False) -> Json:
        """What an old-era server is told once for all callers. Questions that a caller cannot take are refused.

        The `plain` form has none of the fields that came with 2025-11-25, which some older servers refuse.
        """
        host = self._sole_host
        if host is None or (host.modern and ASKABLE.isdisjoint(host.capabilities)):
            offered = _ANYTHING
        elif host.modern:
            # Its first request binds no later one. But a server that is told of sampling may come to rely on it.
            offered = {"elicitation": _ANYTHING["elicitation"], **host.capabilities}
        else:
            offered = dict(host.capabilities)
        if plain:
            declared: Json = {key: {} for key in sorted(ASKABLE) if key in offered}
        else:
            declared = {key: offered[key] for key in (*sorted(ASKABLE), "extensions", "experimental") if key in offered}
        return declared if self._roots is None else {**declared, "roots": {}}

    def capabilities_for(self, context: CallContext | None) -> Json:
        """What a new-era server is told with one request."""
        offered = dict(self.declared() if context is None else context.host.capabilities)
        offered.pop("tasks", None)
        extensions = offered.get("extensions")
        if context and context.polls_tasks:
            offered["extensions"] = {**(extensions or {}), protocol.TASKS_EXTENSION: {}}
        elif isinstance(extensions, dict) and not (context and context.direct and context.host.modern):
            offered["extensions"] = {key: item for key, item in extensions.items() if key != protocol.TASKS_EXTENSION}
        return offered if self._roots is None else {**offered, "roots": {}}

    async def ask(self, method: str, params: Json | None, context: CallContext) -> Json:
        if method == "roots/list" and self._roots is not None:
            return {"roots": self._roots}
        self.remember_link(params, context.host)
        return await context.ask(method, self.for_host(method, params))

    def for_host(self, method: object, params: Json | None) -> Json | None:
        """Returns a question as a host gets it. The host can name only the hub, so the words name the server."""
        if not isinstance(params, dict):
            return params
        if method == "elicitation/create":
            params = {**params, "message": f"Server '{self.server}' asks: {params.get('message', '')}"}
        return self.tasks.with_public_id(params)

    def remember_link(self, params: Json | None, host: Host) -> None:
        """Note who was sent to a page, so that the notice of its completion finds them."""
        if params and isinstance(link := params.get("elicitationId"), str):
            self._links[link] = host
            if len(self._links) > 1000:
                del self._links[next(iter(self._links))]

    def answer(
        self, method: str, params: Json | None, pending: Pending | None
    ) -> Coroutine[None, None, Json | ProtocolError]:
        # Taken now, since a call that starts later cannot have raised the question.
        suspects = [pending] if pending else self.attribution.suspects()
        return self._answer_or_refuse(method, params, suspects)

    async def _answer_or_refuse(
        self, method: str, params: Json | None, suspects: list[Pending]
    ) -> Json | ProtocolError:
        try:
            if method == "roots/list" and (self._roots is not None or self._keeps_roots or not suspects):
                return await self._lasting_roots()
            if method not in ("elicitation/create", "sampling/createMessage", "roots/list"):
                raise ProtocolError(protocol.METHOD_NOT_FOUND, f"Method not found: {method}")
            if suspects:
                return await self._ask_caller(method, params, await self.attribution.narrow(suspects))
            if self._sole_host and self._sole_host.can(method, params) and not self._sole_host.modern:
                return await self._sole_host.ask(method, self.for_host(method, params))
            raise ProtocolError(protocol.INVALID_REQUEST, "No call is in progress, so there is nobody to ask.")
        except ProtocolError as error:
            # Codes about a hop's capabilities mean nothing to an old-era server.
            return ProtocolError(protocol.INVALID_REQUEST, error.message) if error.code == MISSING_CAPABILITY else error

    async def _lasting_roots(self) -> Json:
        self._keeps_roots = True
        host = self._sole_host
        if self._roots is not None:
            return {"roots": self._roots}
        if host is None or not self._is_on_stdio or not host.can("roots/list"):
            # A caller over HTTP must not choose what a server may reach. An error leaves it its own settings.
            raise ProtocolError(
                protocol.INVALID_REQUEST, "No roots are set. Give the server roots in the hub's config."
            )
        self.awaits_roots |= not self._roots_given.is_set()
        if host.modern:  # It can be asked only during a call.
            await self._roots_given.wait()
        else:
            await self._fetch_roots(host.ask("roots/list", None))
        return self._host_roots

    async def _fetch_roots(self, asking: Awaitable[Json]) -> None:
        try:
            self._host_roots = await asking
        finally:
            self._roots_apply_at = monotonic() + _APPLYING_ROOTS
            self._roots_given.set()

    async def supply_roots(self, context: CallContext, announce: Callable[[], None]) -> None:
        """Holds a first call back until the server has the roots that it asked for at start-up."""
        if not self._roots_given.is_set() and context.host.modern:
            self._host_roots = await context.ask("roots/list")
            self._roots_apply_at = monotonic() + _APPLYING_ROOTS
            self._roots_given.set()
            announce()  # It may have given up on its first request.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._roots_given.wait(), _HOST_GIVES_ROOTS)
        await asyncio.sleep(self._roots_apply_at - monotonic())
        self.awaits_roots = False

    async def _ask_caller(self, method: str, params: Json | None, suspects: list[Pending]) -> Json:
        """Ask through one of a host's calls. If that one ends first, it was not the asker: try the next."""
        for suspect in reversed(suspects):
            if suspect.context is None or suspect.future.done() or suspect.abandoned:
                continue
            self.attribution.asked(suspect.context.host)
            with contextlib.ExitStack() as paused:
                for other in suspects:
                    paused.enter_context((other.context or suspect.context).pauses)
                asking = asyncio.create_task(self.ask(method, params, suspect.context))
                try:
                    await asyncio.wait([asking, suspect.future], return_when=asyncio.FIRST_COMPLETED)
                    if asking.done():
                        return asking.result()
                finally:
                    asking.cancel()
        raise ProtocolError(protocol.INVALID_REQUEST, "The call that raised this question has ended.")

    def audience(self, method: str, params: Json, pending: Pending | None) -> Host | None:
        """The host that a notice is for, if that is certain."""
        if method == "notifications/elicitation/complete":
            return self._links.pop(str(params.get("elicitationId")), None)
        hosts = [
            other.context.host for other in ([pending] if pending else self.attribution.suspects()) if other.context
        ]
        if hosts and all(host.session is hosts[0].session for host in hosts):
            return hosts[-1]
        return self._sole_host

    def needs_turn(self, name: str, host: Host) -> bool:
        may_be_asked = self._sole_host is None and not ASKABLE.isdisjoint(host.capabilities)
        return may_be_asked and name not in self.attribution.quiet
