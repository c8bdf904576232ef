"""Finds out whose bearer token a request carries."""

import hashlib
from typing import TYPE_CHECKING

from starlette.types import Scope

from requisite_hub._runtime import redaction
from requisite_hub.config.access import AuthSettings
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.policy.callers import Callers
from requisite_hub.serving.gate import TurnedAway

if TYPE_CHECKING:
    from requisite_hub.serving.oidc import Oidc

METADATA_PATH = "/.well-known/oauth-protected-resource"


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so that the time a look-up takes says nothing about them."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Tokens:
    def __init__(self, settings: AuthSettings, config: Config, before: "Tokens | None", callers: Callers) -> None:
        self._known = callers
        self.callers: dict[str, Caller] = {}
        self.unset: list[str] = []
        """Why some tokens admit nobody."""
        self._by_digest: dict[bytes, Caller] = {}
        for name, written in settings.tokens.items():
            own: dict[str, str] = {}
            for key, value in written.secrets.items():
                try:
                    own[key] = expand(value, config.variables, "secret")
                except Unset:
                    continue  # The servers that need it will say so.
            try:
                attributes = expand(written.attributes, config.variables)
                token = expand(written.token, config.variables, "token").strip()
            except Unset as error:
                self.unset.append(f"Token '{name}' admits nobody: {error}")
                continue
            self.callers[name] = caller = Caller(name, written.profile, own, attributes, admitted_by="token")
            if token and self._by_digest.setdefault(_digest(token), caller) is not caller:
                other = self._by_digest[_digest(token)].id
                raise config.error(
                    ("auth", "tokens", name), f"this is also the token of '{other}'. Give each their own."
                )
        self.oidc: Oidc | None = None
        if settings.oidc:
            from requisite_hub.serving import oidc

            # The keys outlast a reload, since the issuer may be away just then.
            self.oidc = (
                before.oidc
                if before and before.oidc and (before.oidc.settings, before.oidc.url) == (settings.oidc, settings.url)
                else oidc.Oidc(settings.oidc, settings.url)
            )
            try:
                self.oidc.client_secret = expand(settings.oidc.client_secret, config.variables, "client_secret")
            except Unset as error:
                self.unset.append(f"auth.oidc.client_secret is not in force: {error}")
        self._names = {*settings.tokens, LOCAL.id}
        self.url = settings.url

    async def identify(self, scope: Scope, headers: dict[str, str]) -> Caller:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise self._challenge("Send a bearer token in the Authorization header.", scope, headers)
        if caller := self._by_digest.get(_digest(token)):
            return caller
        verified = await self.oidc.verify_token(token) if self.oidc else None
        if verified is None or not (verified.subject or "").strip():
            raise self._challenge("The token is unknown or has expired.", scope, headers, 'error="invalid_token"')
        users = self._known.issuer_users
        # A subject with the name of a configured caller would inherit their memory, runs and connections.
        if users and verified.subject not in self._names and (caller := users.admit(verified.claims or {})):
            return caller
        redaction.log.info("Turned away %r, whose claims match no profile", verified.subject)
        raise TurnedAway(403, "The token is good, but its claims match no profile of this hub.")

    def resource(self, scope: Scope, headers: dict[str, str]) -> str:
        """The address of /mcp, as this request's sender sees it."""
        return self.url or f"{scope['scheme']}://{headers.get('host', '')}{scope.get('root_path', '')}/mcp"

    def _challenge(self, message: str, scope: Scope, headers: dict[str, str], *details: str) -> TurnedAway:
        if self.oidc and self.oidc.settings.scopes:
            scopes = " ".join(self.oidc.settings.scopes).replace('"', "")
            details = (*details, f'scope="{scopes}"')
        if self.oidc:
            base = self.resource(scope, headers).removesuffix("/mcp").replace('"', "")
            details = (*details, f'resource_metadata="{base}{METADATA_PATH}"')
        return TurnedAway(401, message, {"www-authenticate": f"Bearer {', '.join(details)}".strip()})
