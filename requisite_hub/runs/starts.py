"""What a durable run was started with, in a form that another process can start it from again."""

import contextvars
import json
from dataclasses import dataclass, field
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.profiles import EVERYTHING
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import ConfigError
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.questions import RunError


@dataclass
class Start:
    runnable: Runnable
    prompt: str
    context: CallContext
    options: dict[str, Any] = field(default_factory=dict)
    within: contextvars.Context = field(default_factory=contextvars.Context)
    """The caller's, which says on what loop their async functions run, and who listens."""
    token: Json | None = None
    """If the caller is one of `auth.tokens`, the `profile` that their token had when the run began."""


def token_of(caller: Caller, needs: RunNeeds) -> Json | None:
    return {"profile": caller.profile} if needs.callers.configured(caller.id) == caller else None


def revoked(start: Start, needs: RunNeeds) -> str | None:
    """A run keeps its profile, so it has to stop when its caller has lost that."""
    if start.token is None:
        return None
    name = start.context.caller.id
    if (now := needs.callers.configured(name)) is None:
        return f"The token of its caller '{name}' has been removed from auth.tokens."
    if now.profile != start.token["profile"]:
        began = f"'{start.token['profile']}'" if start.token["profile"] else "none"
        return f"The token of its caller '{name}' has been given another profile. The run began with {began}."
    return None


def to_json(start: Start, run: str, needs: RunNeeds) -> Json:
    caller, profile = start.context.caller, start.context.profile.name
    # Those of the config are looked up again, so that a changed one is used. Any others are sealed.
    configured = needs.callers.caller(caller.id, profile).secrets
    given = {name: value for name, value in caller.secrets.items() if configured.get(name) != value}
    return {
        "prompt": start.prompt,
        "options": _kept_options(start),
        "profile": profile,
        "token": start.token,
        "secrets": needs.seal.close(given, "run", run, caller.id) if given else None,
        "depth": start.context.depth,
    }


def _kept_options(start: Start) -> Json:
    """Callbacks only watch, and are for the process that gave them."""
    kept = {key: item for key, item in start.options.items() if isinstance(item, type) or not callable(item)}
    for key, item in kept.items():
        try:
            json.dumps(item)
        except (TypeError, ValueError):
            raise ConfigError(
                f"'{start.runnable.name}' is durable, and its option `{key}` is not JSON, so a restart would lose it. "
                f"Set it on the {start.runnable.kind} itself, or leave it out."
            ) from None
    return kept


def from_json(data: Json, run: str, caller_id: str, runnable: Runnable, needs: RunNeeds) -> Start:
    secrets = dict(needs.callers.caller(caller_id, data["profile"]).secrets)
    if data["secrets"]:
        given = needs.seal.open(data["secrets"], "run", run, caller_id)
        if given is None:
            raise RunError("its caller's secrets were sealed with another `secret`. Give all replicas the same one.")
        secrets |= given
    caller = Caller(caller_id, data["profile"], secrets)
    # With no profile then, it has none now, whatever this hub's default is.
    profile = needs.callers.profile_of(caller) if caller.profile else EVERYTHING
    context = CallContext(caller, profile, depth=data["depth"])
    return Start(runnable, data["prompt"], context, data["options"], token=data.get("token"))
