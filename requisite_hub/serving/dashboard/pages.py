"""Routes every path but /mcp, and decides who may have it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from requisite_hub._runtime.codec import Json, decode
from requisite_hub._runtime.redaction import redact, redact_json
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.serving.dashboard import site
from requisite_hub.serving.dashboard.api import DashboardApi
from requisite_hub.serving.dashboard.board import Backstage, Secret
from requisite_hub.serving.dashboard.requests import Endpoint, PageRequest
from requisite_hub.serving.dashboard.runs_api import RunsApi
from requisite_hub.serving.gate import Gate, TurnedAway
from requisite_hub.serving.http import headers_of
from requisite_hub.telemetry.observed import Refusals

_CREDENTIALS = frozenset({"authorization", site.SECRET_HEADER})


class Pages:
    def __init__(
        self, gate: Gate, draining: asyncio.Event, hub: Backstage, secret: Secret, *, owner_only: Callable[[], bool]
    ) -> None:
        """`owner_only` says whether a visitor with no name has been shown to be the hub's own user."""
        self._gate = gate
        self._draining = draining
        self._hub = hub
        self._secret = secret
        self._owner_only = owner_only
        self._refusals = Refusals(hub.environment.events)
        api = DashboardApi(hub, draining)
        runs = RunsApi(hub)
        routes = [
            Route("/healthz", self._health),
            Route("/readyz", self._readiness),
            Route("/metrics", self._metrics),
            self._api("GET", "state", api.state),
            self._api("GET", "hubs", api.hubs),
            self._api("GET", "tools", api.tools),
            self._api("GET", "calls", api.calls),
            self._api("GET", "log", api.log),
            self._api("GET", "usage", api.usage),
            self._api("GET", "runs", runs.latest),
            self._api("GET", "run", runs.show),
            self._api("GET", "schedules", runs.schedules),
            self._api("POST", "unlock", api.unlock),
            self._api("POST", "call", api.call),
            self._api("POST", "approval", api.decide),
            self._api("POST", "restart", api.restart),
            self._api("POST", "sign-in", api.sign_in),
            self._api("POST", "run", runs.decide),
            *site.file_routes(self._check_page),
        ]
        self._app = site.application(routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == scope.get("root_path"):  # The page's links are relative to a folder.
            await RedirectResponse(f"./{quote(scope['path'].rpartition('/')[2])}/")(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _health(self, request: Request) -> Response:
        """A probe has no token, and names whatever address it knows."""
        return site.json_response({"status": "ok"})

    async def _readiness(self, request: Request) -> Response:
        if self._draining.is_set():
            raise TurnedAway(503, "The hub is stopping.")
        outages = await self._hub.outages()
        if not outages and (problem := self._hub.environment.problems.get("runs")):
            outages = [problem]
        if not outages:
            return site.json_response({"status": "ok"})
        try:
            oversees = (await self._admit(request)).oversees
        except TurnedAway:
            oversees = False
        why = redact(" ".join(outages)) if oversees else "The hub's log has the details."
        raise TurnedAway(503, f"The store is away. {why}")

    async def _metrics(self, request: Request) -> Response:
        try:
            context = await self._admit(request)
            if self._gate.identify and not context.profile.admin:
                raise TurnedAway(403, "The metrics cover every caller, so they need a profile with admin: true.")
        except TurnedAway as error:
            self._note(request, error)
            raise
        if (page := self._hub.metrics()) is None:
            raise TurnedAway(404, "The metrics are turned off. Set metrics: true.")
        return Response(page, media_type="text/plain; version=0.0.4")

    def _check_page(self, request: Request) -> None:
        if not self._hub.environment.config.settings.dashboard.enabled:
            raise TurnedAway(404, site.NOT_FOUND)
        self._gate.check_site(headers_of(request.scope))

    def _api(self, method: str, name: str, endpoint: Endpoint) -> Route:
        async def serve(request: Request) -> Response:
            try:
                return site.json_response(redact_json(await endpoint(await self._read(request))))
            except TurnedAway as error:
                self._note(request, error)
                raise

        return Route(f"/api/{name}", serve, methods=[method])

    async def _read(self, request: Request) -> PageRequest:
        self._check_page(request)
        site.require_own_page(request)
        context = viewer = await self._admit(request)
        if context.caller is LOCAL and not self._owner_only():
            # An application's users have runs here, and whoever opens a page with no sign-in must not see them.
            viewer = context.but(caller=replace(LOCAL))
        given = await self._body(request) if request.method == "POST" else dict(request.query_params)
        unlocked = self._secret.matches(request.headers.get(site.SECRET_HEADER))
        return PageRequest(request, given, context, viewer, unlocked)

    async def _admit(self, request: Request) -> CallContext:
        return self._hub.context(await self._gate.admit(request.scope, headers_of(request.scope)))

    async def _body(self, request: Request) -> Json:
        body = await site.body_of(request, self._hub.environment.config.settings.limits.message_bytes)
        try:
            value = decode(body)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise TurnedAway(400, "Send a JSON object.")
        return value

    def _note(self, request: Request, error: TurnedAway) -> None:
        if error.status in (401, 403) and not _CREDENTIALS.isdisjoint(request.headers):
            self._refusals.note(error.status, str(error), request.scope.get("client"))
