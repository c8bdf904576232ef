"""The application behind `requisite-hub dashboard`. It serves the page, and passes its requests to running hubs."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

import httpx2
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from requisite_hub._runtime.codec import Json, decode
from requisite_hub.errors import HubError
from requisite_hub.serving.dashboard import site
from requisite_hub.serving.dashboard.board import Secret
from requisite_hub.serving.gate import Gate, TurnedAway
from requisite_hub.serving.http import headers_of

_LARGEST_REQUEST = 2**28
"""The hub that gets a request applies its own, lower limit."""
_SUMMARY_SECONDS = 3


class Front:
    def __init__(
        self,
        gate: Gate,
        secret: Secret,
        stopping: asyncio.Event,
        *,
        find_hubs: Callable[[], list[Json]],
        open_port: Callable[[str, str], Awaitable[int]],
    ) -> None:
        """`open_port` takes a hub's id and a token, and returns the port on which that hub then takes the token."""
        self._gate = gate
        self._secret = secret
        self._stopping = stopping
        self._find_hubs = find_hubs
        self._open_port = open_port
        self._ports: dict[str, asyncio.Task[tuple[int, str]]] = {}
        self._hosts: dict[str, str | None] = {}
        self._client = httpx2.AsyncClient(trust_env=False, timeout=None)
        self.app = site.application(
            [
                Route("/api/hubs", self._hubs),
                Route("/api/{name}", self._pass_on, methods=["GET", "POST"]),
                *site.file_routes(lambda request: gate.check_site(headers_of(request.scope))),
            ]
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def _admit(self, request: Request) -> bool:
        """Returns whether the request has the secret."""
        site.require_own_page(request)
        await self._gate.admit(request.scope, headers_of(request.scope))
        return self._secret.matches(request.headers.get(site.SECRET_HEADER))

    async def _hubs(self, request: Request) -> Response:
        """Asks every hub, so that an approval is seen, and waits, whichever of them the page is showing."""
        unlocked = await self._admit(request)
        await site.pace(request, self._stopping)
        hubs = self._find_hubs()
        for id in self._ports.keys() - {hub["id"] for hub in hubs}:
            del self._ports[id]
            self._hosts.pop(id, None)
        return site.json_response({"hubs": await asyncio.gather(*(self._summary(hub, unlocked) for hub in hubs))})

    async def _summary(self, hub: Json, unlocked: bool) -> Json:
        id = hub["id"]
        approvals = []
        try:
            async with asyncio.timeout(_SUMMARY_SECONDS):
                state = decode((await self._request(id, "GET", "state", unlocked=unlocked)).content)
        except (HubError, TimeoutError) as error:
            state = {"error": str(error) or "It does not answer."}
        if "error" not in state:
            hub = hub | state
            approvals = state["approvals"]
            self._hosts[id] = state["host"]
        return {
            "id": id,
            "pid": hub["pid"],
            "host": self._hosts.get(id),
            "config": hub["config"],
            "folder": Path(hub.get("folder", "")).name,
            "down": [name for name, facts in hub["servers"].items() if facts["state"] == "down"],
            "approvals": approvals,
            "error": state.get("error"),
        }

    async def _pass_on(self, request: Request) -> Response:
        unlocked = await self._admit(request)
        id = request.query_params.get("hub", "")
        if id not in self._ports and id not in (hub["id"] for hub in self._find_hubs()):
            raise TurnedAway(503, "That hub is no longer running.")
        body = await site.body_of(request, _LARGEST_REQUEST)
        target = f"{request.path_params['name']}?{request.url.query}"
        asking = self._request(id, request.method, target, body, unlocked=unlocked)
        answer = await site.while_visitor_stays(request, asking)
        return Response(answer.content, answer.status_code, media_type="application/json")

    async def _request(
        self, id: str, method: str, target: str, body: bytes = b"", *, unlocked: bool
    ) -> httpx2.Response:
        for _ in range(2):
            opening = self._ports.get(id) or self._ports.setdefault(id, asyncio.create_task(self._open(id)))
            try:
                port, token = await asyncio.shield(opening)
                headers = {"x-requisite-hub": "dashboard", "authorization": f"Bearer {token}"}
                if unlocked:
                    headers[site.SECRET_HEADER] = token
                url = f"http://127.0.0.1:{port}/api/{target}"
                return await self._client.request(method, url, content=body, headers=headers)
            except (httpx2.ConnectError, HubError) as error:  # Nothing was sent. A port that lay idle has been closed.
                if self._ports.get(id) is opening:
                    del self._ports[id]
                if isinstance(error, HubError):
                    raise TurnedAway(503, str(error)) from error
            except httpx2.TransportError as error:
                raise TurnedAway(503, "The hub stopped before it answered.") from error
        raise TurnedAway(503, "The hub does not answer.")

    async def _open(self, id: str) -> tuple[int, str]:
        token = secrets.token_urlsafe(24)
        return await self._open_port(id, token), token
