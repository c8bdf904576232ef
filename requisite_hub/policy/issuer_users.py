"""The rights of an issuer's users, as their latest tokens show them.

An issuer does not say when it demotes someone. The hub learns it from their next token, on whichever replica, and
trusts what it last saw only for `auth.oidc.rights_last`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, decode, to_text
from requisite_hub._runtime.redaction import log
from requisite_hub.config.access import OidcSettings
from requisite_hub.core.context import Caller
from requisite_hub.errors import HubError
from requisite_hub.store.database import Database, Schema, statements
from requisite_hub.store.errors import waiting_if_durable

_KEPT = 10_000
_LOOK_AGAIN = 1.0
"""Seconds for which a run's steps rely on the last look at the store."""
_NOTE_AGAIN = 60.0
"""Seconds before the same token is noted in the store again."""

_SCHEMA = Schema(
    "issuer_users",
    [
        statements(
            "CREATE TABLE hub_issuer_users (project TEXT NOT NULL, id TEXT NOT NULL, issued DOUBLE PRECISION NOT NULL, "
            "seen DOUBLE PRECISION NOT NULL, facts TEXT NOT NULL, PRIMARY KEY (project, id))"
        )
    ],
)
_SAVE = (
    "INSERT INTO hub_issuer_users VALUES (:project, :id, :issued, :seen, :facts) ON CONFLICT (project, id) "
    "DO UPDATE SET issued = :issued, seen = :seen, facts = :facts WHERE hub_issuer_users.issued <= :issued"
)
_WHOSE = "FROM hub_issuer_users WHERE project = :project AND id = :id"


@dataclass
class _Sighting:
    issued: float
    seen: float
    groups: list[str]
    """The values of the claim, and not the profile, so that an edit to `oidc.profiles` applies at once."""
    looked_up: float = 0


def _claim(claims: Json, name: str) -> Any:
    if name in claims:
        return claims[name]
    value: Any = claims
    for part in name.split("."):  # Such as realm_access.roles.
        value = value.get(part) if isinstance(value, dict) else None
    return value


class IssuerUsers:
    def __init__(self, settings: OidcSettings, project: str, url: str, *, changed: Callable[[], None]) -> None:
        """`changed` is called when a known user's groups turn out to be others."""
        self._changed = changed
        self.settings = settings
        self.place = settings.issuer, project, url
        self._project = project
        self._database = Database(url)
        self._latest: dict[str, _Sighting] = {}

    def admit(self, claims: Json) -> Caller | None:
        """Takes note of a verified token. Returns None if it matches no profile."""
        subject = claims["sub"]
        now = time.time()
        issued = claims.get("iat")
        sighting = _Sighting(issued if isinstance(issued, int | float) else now, now, self._groups(claims))
        if self._is_news(sighting, self._latest.get(subject)):
            self._keep(subject, sighting)
            portal.spawn(self._save(subject, sighting))
        profile = self._profile(sighting.groups)
        if profile is None:
            return None
        attributes = {name: _claim(claims, claim) for name, claim in self.settings.attributes.items()}
        attributes = {name: value for name, value in attributes.items() if value is not None}
        return Caller(subject, profile, attributes=attributes, admitted_by="oidc")

    def _is_news(self, sighting: _Sighting, before: _Sighting | None) -> bool:
        if before is None:
            return True
        if sighting.issued < before.issued:  # A token from before a demotion must not undo it.
            return False
        if sighting.groups != before.groups:
            return True
        return sighting.seen - before.seen > min(_NOTE_AGAIN, self.settings.rights_last / 10)

    @property
    def _by_scope(self) -> bool:
        return self.settings.claim in ("scope", "scp")

    def _groups(self, claims: Json) -> list[str]:
        value = _claim(claims, self.settings.claim)
        if isinstance(value, str):
            return value.split() if self._by_scope else [value]
        return [group for group in value if isinstance(group, str)] if isinstance(value, list) else []

    def _profile(self, groups: list[str]) -> str | None:
        for wanted, profile in self.settings.profiles.items():
            if wanted == "*" or wanted in groups:
                return profile
        return None

    def _keep(self, subject: str, sighting: _Sighting) -> None:
        before = self._latest.pop(subject, None)
        self._latest[subject] = sighting
        if before and before.groups != sighting.groups:
            self._changed()
        if len(self._latest) > _KEPT:
            del self._latest[next(iter(self._latest))]

    async def _save(self, subject: str, sighting: _Sighting) -> None:
        facts = to_text({"groups": sighting.groups})
        row = {"project": self._project, "id": subject, "issued": sighting.issued, "seen": sighting.seen}
        try:
            await self._database.execute(_SCHEMA, _SAVE, **row, facts=facts)
        except HubError as error:
            log.warning("Other hubs do not yet know the latest rights of %r: %s", subject, error)
            sighting.seen -= _NOTE_AGAIN  # So their next request tries again.

    def present(self, caller: Caller) -> Caller | None:
        """Returns the caller with their latest profile, or None if they have none.

        Attributes stay, since a run that began for one tenant must not go on for another.
        """
        latest = self._latest.get(caller.id)
        if latest is None:
            return caller
        profile = self._profile(latest.groups)
        if profile == caller.profile:
            return caller
        # Scopes belong to a token and not to its user, so a run never gains those of another token.
        if profile is None or self._by_scope:
            return None
        return replace(caller, profile=profile)

    async def lapse(self, caller: Caller, confirmed_at: float) -> str | None:
        """Returns why a run of this caller's may not go on, after a look at what other hubs have seen."""
        latest = self._latest.get(caller.id)
        if latest is None or time.time() - latest.looked_up > _LOOK_AGAIN:
            latest = await self._look_up(caller.id)
        if self.present(caller) is None:
            return f"The latest token of its caller '{caller.id}' does not give the rights that it began with."
        if time.time() - max(latest.seen if latest else 0, confirmed_at) > self.settings.rights_last:
            return (
                f"Its caller '{caller.id}' has shown no token for longer than auth.oidc.rights_last, "
                "so the hub cannot tell what they may still do."
            )
        return None

    async def _look_up(self, subject: str) -> _Sighting | None:
        select = f"SELECT issued, seen, facts {_WHOSE}"
        rows = await waiting_if_durable(
            lambda: self._database.execute(_SCHEMA, select, project=self._project, id=subject)
        )
        latest = self._latest.get(subject)
        for issued, seen, facts in rows:
            if latest is None or (issued, seen) > (latest.issued, latest.seen):
                latest = _Sighting(issued, seen, **decode(facts))
                self._keep(subject, latest)
        if latest:
            latest.looked_up = time.time()
        return latest

    async def erase(self, subject: str) -> None:
        self._latest.pop(subject, None)
        await self._database.execute(_SCHEMA, f"DELETE {_WHOSE}", project=self._project, id=subject)
        await self._database.scrub()

    async def close(self) -> None:
        await self._database.close()
