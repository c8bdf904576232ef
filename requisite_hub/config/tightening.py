"""From a saved config that has a fault, takes whatever takes rights away, and nothing else.

A whole section that is missing or misshapen is taken for the slip itself, and stays as it was.
"""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from requisite_hub.config.access import AuthSettings, ProfileSettings, QuotaSettings, TokenSettings
from requisite_hub.config.loading import Config
from requisite_hub.config.section import Names
from requisite_hub.config.servers import ServerSettings, in_our_words
from requisite_hub.config.variables import Unset, expand
from requisite_hub.core.patterns import Patterns

_names = TypeAdapter(Names).validate_python


def tightened(good: Config, written: Any, variables: Mapping[str, str]) -> Config:
    """Returns the config in force, less what the `written` data and its `variables` no longer give."""
    settings = good.settings
    changes: dict[str, Any] = {}
    if (profiles := _section(written, "profiles")) is not None:
        from_python = good.overrides.get("profiles") or {}
        changes["profiles"] = {
            name: profile if name in from_python else _profile(profile, _section(profiles, name) or {})
            for name, profile in settings.profiles.items()
            if name in profiles or name in from_python
        }
    if settings.auth and (auth := _section(written, "auth")) is not None:
        changes["auth"] = _auth(settings.auth, auth, good.variables, variables)
    for key in ("mcpServers", "servers"):
        if (servers := _section(written, key)) is not None:
            declared = _section(good.document and good.document.data, key) or {}
            removed = {name for name in declared if name not in servers and not _has_slipped(name, written, servers)}
            changes["servers"] = {
                name: _server(server, _section(servers, name) or {"disabled": name in removed})
                for name, server in settings.servers.items()
            }
    if quotas := _section(written, "quotas"):
        changes["quotas"] = _quotas(settings.quotas, quotas)
    return replace(good, settings=settings.model_copy(update=changes))


def _section(data: Any, key: str) -> dict[Any, Any] | None:
    if not isinstance(data, dict) or key not in data:
        return None
    if data[key] is None:  # Everything under it has been removed.
        return {}
    return data[key] if isinstance(data[key], dict) else None


def _has_slipped(name: str, written: dict[str, Any], servers: dict[str, Any]) -> bool:
    """A server's entry that is indented too little or too much has not been removed."""
    return name in written or any(isinstance(server, dict) and name in server for server in servers.values())


def _quotas(before: QuotaSettings | None, written: dict[str, Any]) -> QuotaSettings | None:
    try:
        now = QuotaSettings.model_validate(written)
    except ValidationError:
        return before
    before = before or QuotaSettings()
    changes = {}
    for kind in ("callers", "capabilities", "servers", "usd_per_day"):
        both: list[dict[str, float]] = [getattr(before, kind), getattr(now, kind)]
        changes[kind] = {
            name: min(limits.get(name, limits.get("*", math.inf)) for limits in both) for name in both[0] | both[1]
        }
    return before.model_copy(update=changes)


def _patterns(written: dict[str, Any], key: str) -> list[str] | None:
    with contextlib.suppress(ValidationError):
        if written.get(key) is not None:
            return list(_names(written[key]))
    return None


def _either(before: list[str], written: dict[str, Any], key: str) -> list[str]:
    return list(dict.fromkeys([*before, *(_patterns(written, key) or ())]))


def _allowed_by_both(before: list[str] | None, written: dict[str, Any]) -> list[str] | None:
    now = _patterns(written, "allow")
    if before is None or now is None:
        return now if before is None else before
    kept = [pattern for pattern in before if pattern in now or Patterns(now).match(pattern)]
    return kept + [pattern for pattern in now if pattern not in kept and Patterns(before).match(pattern)]


def _profile(before: ProfileSettings, written: dict[str, Any]) -> ProfileSettings:
    approver = written.get("approved_by")
    changes = {
        "allow": _allowed_by_both(before.allow, written),
        "deny": _either(before.deny, written, "deny"),
        "approve": _either(before.approve, written, "approve"),
        "approved_by": approver if isinstance(approver, str) else before.approved_by,
        "read_only": before.read_only or written.get("read_only") is True,
        "admin": before.admin and written.get("admin") is True,
        "code": before.code and written.get("code") is True,
    }
    return before.model_copy(update=changes)


def _server(before: ServerSettings, written: dict[str, Any]) -> ServerSettings:
    written = in_our_words(written)
    changes = {
        "allow": _allowed_by_both(before.allow, written),
        "deny": _either(before.deny, written, "deny"),
        "dangerous": _either(before.dangerous, written, "dangerous"),
        "disabled": before.disabled or written.get("disabled") is True,
    }
    return before.model_copy(update={key: value for key, value in changes.items() if value != getattr(before, key)})


def _auth(
    before: AuthSettings, written: dict[str, Any], old_variables: Mapping[str, str], variables: Mapping[str, str]
) -> AuthSettings:
    def still_holds(token: TokenSettings, now: Any) -> bool:
        if not isinstance(now, dict) or now.get("profile") != token.profile:
            return False
        try:
            return bool(expand(str(now.get("token")), variables, "token") == expand(token.token, old_variables))
        except Unset:
            return False

    changes: dict[str, Any] = {}
    tokens = _section(written, "tokens") or {}
    if before.tokens:
        tokens = {str(name): token for name, token in tokens.items()}
        changes["tokens"] = {
            name: token for name, token in before.tokens.items() if still_holds(token, tokens.get(name))
        }
    if before.oidc:
        mapped = {str(value): name for value, name in (_section(written.get("oidc"), "profiles") or {}).items()}
        profiles = {value: name for value, name in before.oidc.profiles.items() if mapped.get(value) == name}
        changes["oidc"] = before.oidc.model_copy(update={"profiles": profiles})
    return before.model_copy(update=changes)
