"""From a saved config that has a fault, takes whatever takes rights away, and nothing else.

A whole section that is missing or misshapen is taken for the slip itself, and stays as it was.
"""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from requisite_hub.config.access import AuthSettings, OidcSettings, ProfileSettings, QuotaSettings, TokenSettings
from requisite_hub.config.agents import AgentSettings
from requisite_hub.config.capabilities import BUILTIN, CapabilitySettings, SourceSettings
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.hosts import HOST_VARIABLE
from requisite_hub.config.loading import Config, with_hosts_servers
from requisite_hub.config.section import Names
from requisite_hub.config.servers import ServerSettings, in_our_words
from requisite_hub.config.settings import Settings
from requisite_hub.config.variables import Unset, expand
from requisite_hub.config.workflows import WorkflowSettings
from requisite_hub.core.patterns import Patterns
from requisite_hub.errors import ConfigError

S = TypeVar("S", bound=BaseModel)
_SERVERS = ("mcpServers", "servers")
_STEPS = {"strategy", "agents", "steps", "nodes", "edges", "input"}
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
    if isinstance(written, dict) and good.document and good.overrides.keys().isdisjoint(_SERVERS):
        changes["servers"] = _servers(settings.servers, good.document, written, variables)
    if (capabilities := _section(written, "capabilities")) is not None and "capabilities" not in good.overrides:
        changes["capabilities"] = _capabilities(settings.capabilities, capabilities, written)
    if quotas := _section(written, "quotas"):
        changes["quotas"] = _quotas(settings.quotas, quotas)
    settings = settings.model_copy(update=changes).for_host(good.variables.get(HOST_VARIABLE))
    if isinstance(written, dict) and written.get("auth") != "none" and "auth" not in good.overrides:
        settings._auth_none = False
    return replace(good, settings=_runnables(settings, written))


def _checked(kind: type[S], written: Any) -> S | None:
    """Returns an entry's settings, unless the fault is in that very entry."""
    try:
        return kind.model_validate(written)
    except ValidationError:
        return None


def _with(before: S, **changes: Any) -> S:
    """Returns a copy in which a key counts as written only if it was, or has changed."""
    return before.model_copy(update={key: value for key, value in changes.items() if value != getattr(before, key)})


def _section(data: Any, key: str) -> dict[Any, Any] | None:
    if not isinstance(data, dict) or key not in data:
        return None
    if data[key] is None:  # Everything under it has been removed.
        return {}
    return data[key] if isinstance(data[key], dict) else None


def _has_slipped(name: str, written: dict[str, Any], section: dict[str, Any]) -> bool:
    """An entry that is indented too little or too much has not been removed."""
    return name in written or any(isinstance(entry, dict) and name in entry for entry in section.values())


def _servers(
    before: dict[str, ServerSettings], document: ConfigDocument, written: dict[str, Any], variables: Mapping[str, str]
) -> dict[str, ServerSettings]:
    kept = [] if "import" in written else ["import"]
    if all(_section(written, key) is None for key in _SERVERS):
        kept += _SERVERS
    data = written | {key: document.get(key) for key in kept if document.get(key)}
    with contextlib.suppress(ConfigError):
        data = with_hosts_servers(replace(document, data=data), variables)[0]
    now = _section(data, "mcpServers") or _section(data, "servers") or {}
    removed = {name for name in before if name not in now and not _has_slipped(name, written, now)}
    return {
        name: _server(server, _section(now, name) or {"disabled": name in removed}) for name, server in before.items()
    }


def _capabilities(
    before: dict[str, CapabilitySettings], section: dict[str, Any], written: dict[str, Any]
) -> dict[str, CapabilitySettings]:
    """One that is new, changed or gone is withheld. To drop it would publish its sources, free of its rules."""
    capabilities = dict(before)
    for name in map(str, before | section):
        old = before.get(name)
        now = _checked(CapabilitySettings, section[name]) if name in section else None
        if now is None and (name in section or _has_slipped(name, written, section)):
            continue
        if old and now and (old.sources, old.input) == (now.sources, now.input):
            continue
        if either := old or now:
            sources = _sources(either)
            sources += [source for source in _sources(now or either) if source not in sources]
            capabilities[name] = either.withheld(sources)
    return capabilities


def _sources(capability: CapabilitySettings) -> list[SourceSettings]:
    return [SourceSettings(tool=BUILTIN)] if capability.sources is None else list(capability.sources)


def _lower(before: float | None, now: float | None) -> float | None:
    return min((limit for limit in (before, now) if limit is not None), default=None)


def _runnables(settings: Settings, written: Any) -> Settings:
    """Withdraws the agents and workflows that are gone, and with them all that could not work without them."""
    agents = dict(settings.agents)
    workflows = dict(settings.workflows)
    gone = {name for name, agent in agents.items() if agent.policy and agent.policy not in settings.profiles}
    for key, names in (("agents", agents), ("workflows", workflows)):
        if (section := _section(written, key)) is not None:
            gone |= {name for name in names if name not in section and not _has_slipped(name, written, section)}
    for name, agent in settings.agents.items():
        if now := _checked(AgentSettings, _section(_section(written, "agents"), name)):
            requires = [wanted for wanted in agent.requires if wanted in now.requires]
            budget = _lower(agent.budget_usd, now.budget_usd)
            agents[name] = _with(agent, requires=requires, budget_usd=budget, code=agent.code and now.code)
            if now.policy not in (None, agent.policy):
                gone.add(name)
    for name, workflow in settings.workflows.items():
        if edited := _checked(WorkflowSettings, _section(_section(written, "workflows"), name)):
            schedule = workflow.schedule if edited.schedule == workflow.schedule else None
            budget = _lower(workflow.budget_usd, edited.budget_usd)
            workflows[name] = _with(workflow, schedule=schedule, budget_usd=budget)
            if edited.model_dump(include=_STEPS) != workflow.model_dump(include=_STEPS):
                gone.add(name)
    while users := {name for name, one in workflows.items() if gone & {member for _, member in one.members()}} - gone:
        gone |= users
    changes = {
        "agents": {name: agent for name, agent in agents.items() if name not in gone},
        "workflows": {name: workflow for name, workflow in workflows.items() if name not in gone},
    }
    return settings.model_copy(update=changes)


def _quotas(before: QuotaSettings | None, written: dict[str, Any]) -> QuotaSettings | None:
    now = _checked(QuotaSettings, written)
    if now is None:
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
    changes: dict[str, Any] = {
        "allow": _allowed_by_both(before.allow, written),
        "deny": _either(before.deny, written, "deny"),
        "dangerous": _either(before.dangerous, written, "dangerous"),
        "disabled": before.disabled or written.get("disabled") is True,
        "pin": before.pin or written.get("pin") is True,
    }
    if now := _checked(ServerSettings, written):
        # Where an edit may give as well as take, the stricter reading holds.
        fixed = {tool for tool, override in now.overrides.items() if override.args}
        refixed = {t for t in fixed if t not in before.overrides or before.overrides[t].args != now.overrides[t].args}
        changes["deny"] += sorted(refixed - set(changes["deny"]))
        changes["dangerous"] += sorted((set(before.mutating) ^ set(now.mutating)) - set(changes["dangerous"]))
        changes["read_only"] = [pattern for pattern in before.read_only if pattern in now.read_only]
        changes["disabled"] |= _reach(now) != _reach(before)
        changes["hosts"] = now.hosts  # One that was kept from this host is disabled already.
    return _with(before, **changes)


def _reach(server: ServerSettings) -> tuple[object, ...]:
    """Any of these may narrow what a server can do or whom it is shared with, as `--read-only` in its `args` does."""
    options = server.builtin and server.options
    return server.definition, server.builtin, options, server.roots, server.inherit_env, server.isolation, server.oauth


def _auth(
    before: AuthSettings, written: dict[str, Any], old_variables: Mapping[str, str], variables: Mapping[str, str]
) -> AuthSettings:
    def still_holds(token: TokenSettings, now: Any) -> bool:
        if not isinstance(now, dict) or now.get("profile") != token.profile:
            return False
        edited = _checked(TokenSettings, now)
        if edited and (edited.attributes, edited.secrets) != (token.attributes, token.secrets):
            return False
        try:
            return bool(expand(str(now.get("token")), variables, "token") == expand(token.token, old_variables))
        except Unset:
            return False

    changes: dict[str, Any] = {}
    if before.allowed_origins:
        origins = _patterns(written, "allowed_origins") or ()
        changes["allowed_origins"] = [origin for origin in before.allowed_origins if origin in origins]
    tokens = _section(written, "tokens") or {}
    if before.tokens:
        tokens = {str(name): token for name, token in tokens.items()}
        changes["tokens"] = {
            name: token for name, token in before.tokens.items() if still_holds(token, tokens.get(name))
        }
    if before.oidc:
        changes["oidc"] = _oidc(before.oidc, _section(written, "oidc") or {})
    return before.model_copy(update=changes)


def _oidc(before: OidcSettings, written: dict[str, Any]) -> OidcSettings:
    now = {str(value): name for value, name in (_section(written, "profiles") or {}).items()}
    if any(written.get(key) not in (None, getattr(before, key)) for key in ("issuer", "audience", "claim", "jwks_url")):
        now = {}
    # The first match applies, so a value that is new, changed, moved or gone must not fall through to a later one.
    old = [value for value, name in before.profiles.items() if value in now and now[value] == name]
    new = [value for value in now if value in old]
    same = {value: now[value] for value, other in zip(old, new, strict=True) if value == other}
    nobody = dict.fromkeys(value for value in before.profiles | now if value not in same and value != "*")
    edited = _checked(OidcSettings, written) or before
    rights_last = min(before.rights_last, edited.rights_last)
    return before.model_copy(update={"profiles": nobody | same, "rights_last": rights_last})
