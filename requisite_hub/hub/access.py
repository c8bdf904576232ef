"""Wires in authentication: the config's tokens and issuer, an application's own users, and sign-in pages."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config.access import AuthSettings
from requisite_hub.config.loading import Config
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.core.events import Event, Events
from requisite_hub.errors import Unavailable
from requisite_hub.policy.callers import Callers
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.sign_in import on_this_machine

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from requisite_hub.serving.gate import Gate, Identify
    from requisite_hub.serving.http import McpEndpoint
    from requisite_hub.serving.sign_in_pages import SignInPages
    from requisite_hub.serving.tokens import Tokens


class Access:
    def __init__(self, callers: Callers, events: Events) -> None:
        self._callers = callers
        self._auth: AuthSettings | None = None
        self._anyone = False
        self._tokens: Tokens | None = None
        self._gate: Gate | None = None
        self._endpoint: McpEndpoint | None = None
        self._listening: str | None = None
        events.subscribe(self._note_address, "listening")

    @property
    def asks_who(self) -> bool:
        """Whether requests have to say who they are from."""
        return self._tokens is not None

    def configure(self, config: Config) -> None:
        self._auth = config.settings.auth
        self._anyone = config.settings.auth_none
        auth = config.settings.auth
        before = self._tokens
        # A hub that has asked for tokens never stops asking: a slip in the file must not let everyone in.
        if before or (auth and auth.admits):
            from requisite_hub.serving.tokens import Tokens

            self._tokens = Tokens(auth or AuthSettings(), config, before, self._callers)
        for reason in self._tokens.unset if self._tokens else ():
            log.warning("%s", reason)
        self._callers.set_token_holders(self._tokens.callers if self._tokens else {})
        if self._gate and self._endpoint:
            self._guard_gate(self._gate)
            if before or self._tokens:
                self._endpoint.end_streams()  # Their holders have to show their tokens again.

    def protect(self, gate: "Gate", endpoint: "McpEndpoint", environment: Environment) -> "dict[str, ASGIApp]":
        """Keeps the gate in step with the config from now on. Returns the routes that signing in needs."""
        from requisite_hub.serving.tokens import METADATA_PATH

        self._gate = gate
        self._endpoint = endpoint
        self._environment = environment
        self._guard_gate(gate)
        return {
            METADATA_PATH: self._metadata,
            f"{METADATA_PATH}/mcp": self._metadata,
            "/oauth": lambda *asgi: self._pages(*asgi),
        }

    def sign_in(self, *details: Any) -> Any:
        """Sends a caller to a server's sign-in: through the hub's own pages if it has any, or on this machine."""
        if self._gate:
            return self._pages.sign_in(*details)
        return on_this_machine(*details)

    def _guard_gate(self, gate: "Gate") -> None:
        auth = self._auth
        if self._tokens and gate.identify is None:
            gate.identify = lambda scope, headers: self._current.identify(scope, headers)
        gate.configure(
            auth.allowed_hosts if auth else (),
            auth.allowed_origins if auth else (),
            auth.url if auth else None,
            anyone=self._anyone,
        )

    @property
    def _current(self) -> "Tokens":
        assert self._tokens is not None
        return self._tokens

    async def _metadata(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from requisite_hub.serving.http import headers_of
        from requisite_hub.serving.responses import respond

        if self._tokens and self._tokens.oidc:
            await respond(send, 200, self._tokens.oidc.metadata(self._tokens.resource(scope, headers_of(scope))))
        else:
            await respond(send, 404, {"error": "This hub has no OAuth issuer."})

    def _note_address(self, event: Event) -> None:
        self._listening = event.data["url"]

    @cached_property
    def _pages(self) -> "SignInPages":
        from requisite_hub.serving.sign_in_pages import SignInPages

        assert self._gate is not None
        return SignInPages(
            self._base, self._gate, self._environment, lambda: self._tokens.oidc if self._tokens else None
        )

    def _base(self) -> str:
        auth = self._auth
        if base := (auth and auth.url and auth.url.removesuffix("/mcp")) or self._listening:
            return base
        raise Unavailable("signing in needs the hub's own address. Set auth.url.")


def from_application(identify: Callable[..., Any]) -> "Identify":
    """`identify` takes a Starlette request, and returns a `Caller`, a caller's id, or None to turn it away."""
    from starlette.exceptions import HTTPException
    from starlette.requests import Request

    from requisite_hub.serving.gate import TurnedAway

    async def identified(scope: "Scope", headers: dict[str, str]) -> Caller:
        try:
            found = await portal.call_user(identify, Request(scope))
        except HTTPException as error:
            raise TurnedAway(error.status_code, str(error.detail), dict(error.headers or {})) from error
        if not found:
            raise TurnedAway(401, "The application does not know who you are. Sign in to it first.")
        if isinstance(found, bool) or not isinstance(found, Caller | str | int):
            raise TurnedAway(500, "The application's identify function must return a Caller, an id or None.")
        caller = found if isinstance(found, Caller) else Caller(str(found))
        if caller.id == LOCAL.id:
            raise TurnedAway(403, "'local' is the id of the hub's own user. Put something before your users' ids.")
        return caller

    return identified
