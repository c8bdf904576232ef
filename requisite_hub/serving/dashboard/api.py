"""What the page asks about servers, tools, calls and approvals, cut down to what its visitor may see and do."""

import asyncio
import math
import time
import zlib

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub._runtime.version import __version__
from requisite_hub.core.context import Decision, Host
from requisite_hub.core.tools import Permission
from requisite_hub.errors import HubError
from requisite_hub.policy.approvals import Waiting
from requisite_hub.serving.dashboard import site
from requisite_hub.serving.dashboard.board import Backstage
from requisite_hub.serving.dashboard.calls import PAGE, VisibleCalls
from requisite_hub.serving.dashboard.requests import PageRequest
from requisite_hub.serving.dispatch import needed
from requisite_hub.serving.gate import TurnedAway
from requisite_hub.serving.sessions import Session
from requisite_hub.telemetry.usage_report import usage_report
from requisite_hub.upstream import sign_in
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.server import Server

LOG_LINES = 300
LATEST_CALLS = 10


class DashboardApi:
    def __init__(self, hub: Backstage, draining: asyncio.Event) -> None:
        self._hub = hub
        self._draining = draining

    async def state(self, request: PageRequest) -> Json:
        if request.unlocked:
            self._hub.watchers.note(request.viewer)
        await site.pace(request.http, self._draining)
        context = request.context
        report = await self._hub.report(context)
        for server in self._hub.guard.servers(context):
            if server.name in report["servers"]:
                report["servers"][server.name] |= self._more_about(server, request)
        calls = await self._visible_calls(request)
        host = self._hub.environment.sole_host
        return {
            **report,
            "version": __version__,
            "now": time.time(),
            "host": host.client if isinstance(host, Session) else None,
            "caller": context.caller.id,
            "profile": context.profile.name,
            "oversees": request.viewer.oversees,
            "operates": request.operates,
            "unlocked": request.unlocked,
            "tools": zlib.crc32(encode(self._hub.guard.view(context).definitions)),
            "calls": calls.page(LATEST_CALLS)["calls"],
            "activity": calls.activity(),
            "approvals": [_described(waiting) for waiting in self._hub.approvals.waiting_for(request.viewer)],
        }

    def _more_about(self, server: Server, request: PageRequest) -> Json:
        if not isinstance(server, ExternalServer):
            return {}
        if server.signs_in_callers:  # Only a first connection shows whether the visitor is signed in.
            server.start(request.context)
        return {
            "restartable": request.operates,
            "sign_in": server.signs_in_callers and server.needs_sign_in(request.context),
        }

    async def hubs(self, request: PageRequest) -> Json:
        """Only `requisite-hub dashboard` has several to choose from."""
        return {"hubs": None}

    async def tools(self, request: PageRequest) -> Json:
        await self._hub.guard.tools(request.context)  # A server of the visitor's own may have yet to list them.
        entries = sorted(self._hub.guard.view(request.context).entries.values(), key=lambda entry: entry.name)
        return {"tools": [entry.definition | {"permission": entry.permission.value} for entry in entries]}

    async def calls(self, request: PageRequest) -> Json:
        try:
            before = float(request.text("before") or math.inf)
        except ValueError:
            raise TurnedAway(400, "'before' must be the number of a call.") from None
        calls = await self._visible_calls(request)
        return calls.page(PAGE, words=request.text("q") or "", outcome=request.text("outcome"), before=before)

    async def _visible_calls(self, request: PageRequest) -> VisibleCalls:
        calls = VisibleCalls(self._hub.calls, request.viewer)
        limits = self._hub.environment.config.settings.limits
        await calls.settle(self._hub.runs(request.viewer), limits.question_timeout)
        return calls

    async def log(self, request: PageRequest) -> Json:
        request.need_operator("A server's log")
        return {"lines": await portal.in_thread(self._server(request).log.tail, LOG_LINES)}

    async def usage(self, request: PageRequest) -> Json:
        request.need_operator("Usage")
        await self._hub.guard.tools(request.context)  # A server of the visitor's own may have yet to list them.
        counts = await self._hub.calls.usage.counts()
        return usage_report(self._hub.guard, request.context, counts)

    async def unlock(self, request: PageRequest) -> Json:
        if not request.unlocked:
            raise TurnedAway(403, "That is not the secret. It was printed with the dashboard's address.")
        self._hub.watchers.note(request.viewer)
        return {}

    async def call(self, request: PageRequest) -> Json:
        """No host approved this call, and the hand on the mouse may be a model's."""
        name = needed(request.given, "name")
        arguments = needed(request.given, "arguments", dict)
        context = request.context.but(needs_approval=True)
        entry = await self._hub.guard.entry(name, context)
        if entry is None:
            raise TurnedAway(404, f"Unknown tool '{name[:200]}'.")
        if entry.permission is not Permission.READ_ONLY:
            request.need_secret("Trying a tool that may change things")
        if request.unlocked:
            self._hub.watchers.note(request.viewer)
        started = time.perf_counter()
        result = await site.while_visitor_stays(request.http, self._hub.client.call(name, arguments, context))
        return {"result": result.to_dict(), "source": result.source, "seconds": time.perf_counter() - started}

    async def decide(self, request: PageRequest) -> Json:
        request.need_secret("Deciding an approval")
        verdict = request.one_of("verdict", ("approve", "run", "deny"))
        id = needed(request.given, "id")
        waiting = next((one for one in self._hub.approvals.waiting_for(request.viewer) if one.id == id), None)
        if waiting is None:
            raise TurnedAway(404, "That call is no longer waiting.")
        if verdict == "deny":
            decision = Decision(False, request.text("reason"))
        else:
            decision = Decision(True, rest_of_run=verdict == "run")
        self._hub.approvals.answer(id, decision, request.viewer)
        asked = waiting.approval
        self._record(request, verdict, tool=asked.tool, run=asked.run_id, of=asked.caller)
        return {}

    async def restart(self, request: PageRequest) -> Json:
        request.need_operator("A server's restart")
        request.need_secret("Restarting a server")
        server = self._server(request)
        server.log.note(f"restarted from the dashboard by {request.context.caller.id}")
        server.restart()
        self._record(request, "restart", server=server.name)
        return {}

    async def sign_in(self, request: PageRequest) -> Json:
        """Returns the address at which the visitor signs in to a server. The sign-in stays open for them."""
        server = self._server(request)
        if not self._more_about(server, request).get("sign_in"):
            raise TurnedAway(400, f"There is no need to sign in to {server.name}.")
        visitor = _Visitor()
        signing_in = portal.spawn(_sign_in(server, request, visitor))
        await asyncio.wait([signing_in, visitor.address], return_when=asyncio.FIRST_COMPLETED)
        if not visitor.address.done():
            raise TurnedAway(400, signing_in.result())
        return {"url": visitor.address.result()}

    def _server(self, request: PageRequest) -> Server:
        name = needed(request.given, "server")
        for server in self._hub.guard.servers(request.context):
            if server.name == name:
                return server
        raise TurnedAway(404, "There is no such server.")

    def _record(self, request: PageRequest, verdict: str, **about: object) -> None:
        self._hub.environment.events.emit("decision", caller=request.context.caller.id, verdict=verdict, **about)


class _Visitor(Host):
    """Stands where a host would, to be given the address of a sign-in."""

    def __init__(self) -> None:
        self.capabilities = {"elicitation": {"url": {}}}
        self.address: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def ask(self, method: str, params: Json | None) -> Json:
        self.address.set_result((params or {})["url"])
        return {"action": "accept"}


async def _sign_in(server: Server, request: PageRequest, visitor: _Visitor) -> str:
    """Returns how it ended, in words. By then there is usually nobody to raise an error to."""
    try:
        return (await server.call(sign_in.TOOL, {}, request.context.but(host=visitor), wait_for_start=True)).text
    except HubError as error:
        return f"Server '{server.name}' failed: {error}"


def _described(waiting: Waiting) -> Json:
    approval = waiting.approval
    return {
        "id": waiting.id,
        "tool": approval.tool,
        "caller": approval.caller,
        "run_id": waiting.run,
        "source": approval.source,
        "arguments": approval.sent,
        "approved_by": approval.approved_by,
    }
