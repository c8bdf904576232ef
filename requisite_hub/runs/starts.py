"""What a durable run was started with, in a form that another process can start it from again."""

import contextlib
import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import LOCAL, CallContext, Caller
from requisite_hub.core.effects import as_stored
from requisite_hub.core.profiles import EVERYTHING
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Runnable
from requisite_hub.errors import ConfigError
from requisite_hub.runs.definitions import Definitions
from requisite_hub.runs.needs import RunNeeds

_LONGEST_KEY = 1000


class KeyUnchecked(RunError):
    """The store is away, and only it knows which run a key stands for."""


@dataclass
class Start:
    runnable: Runnable
    prompt: str
    context: CallContext
    options: dict[str, Any] = field(default_factory=dict)
    admitted: bool = True
    """Whether it has passed the checks of a call by name. If not, it does so before its first step."""
    uncounted: str | None = None
    """The capability that it was called as, if the call has yet to be counted against the quotas."""


def run_id(start: Start, project: str, key: object) -> str:
    """Returns a new id, or with a key the one id that this caller's run of this name can have."""
    if key is None:
        return secrets.token_hex(8)
    if not isinstance(key, str) or not key.strip() or len(key) > _LONGEST_KEY:
        raise ConfigError(f"A run's key must be text of 1 to {_LONGEST_KEY} characters, not {key!r:.80}.")
    return files.fingerprint(project, start.context.caller.id, start.runnable.name, key)[:16]


def is_same_run(stored: Json, other: Json) -> bool:
    """Returns False if they share no more than a key."""
    return bool(stored.get("nonce") == other["nonce"])


def has_same_input(stored: Json, other: Json) -> bool:
    """Typed input is also the same if it was stated in the same way, whatever its defaults came to."""
    if other["stated"] and stored.get("stated") == other["stated"]:
        stored, other = ({"prompt": "", "options": start["options"] | {"state": None}} for start in (stored, other))
    return _input_mark(stored) == _input_mark(other)


def _input_mark(start: Json) -> str:
    prompt, options = start["prompt"], start["options"]
    with contextlib.suppress(ValueError):
        # Typed input is its own prompt, as text in which the order of its keys shows.
        if "state" in options and json.loads(prompt) == options["state"]:
            prompt = None
    return files.fingerprint(prompt, options)


def new_run(id: str, start: Start, definitions: Definitions, needs: RunNeeds) -> Json:
    """Returns the values that a run is stored with."""
    name = start.runnable.name
    return {
        "id": id,
        "name": name,
        "caller": start.context.caller.id,
        "definition": definitions.remember(start.runnable),
        "started": time.time(),
        "start": to_json(start, id, needs) | {"written": definitions.written(name), "nonce": secrets.token_hex(8)},
    }


def to_json(start: Start, root: str, needs: RunNeeds) -> Json:
    caller = start.context.caller
    profile = start.context.profile.name
    # Those of the config are looked up again, so that a changed one is used. Any others are sealed.
    configured = needs.callers.caller(caller.id, profile).secrets
    given = {name: value for name, value in caller.secrets.items() if configured.get(name) != value}
    kept: Json = {
        "prompt": start.prompt,
        # Callbacks only watch, and are for the process that gave them.
        "options": {key: item for key, item in start.options.items() if isinstance(item, type) or not callable(item)},
        "profile": profile,
        "attributes": dict(caller.attributes),
        "admitted_by": caller.admitted_by,
        "secrets": needs.seal.close(given, "run", root, caller.id) if given else None,
        "depth": start.context.depth,
        "admitted": start.admitted,
        "uncounted": start.uncounted,
    }
    for key, item in {**kept["options"], "attributes": kept["attributes"]}.items():
        try:
            json.dumps(item, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(
                f"'{start.runnable.name}' is durable, and its option `{key}` is not JSON, so a restart would lose it. "
                f"Set it on the {start.runnable.kind} itself, or leave it out."
            ) from None
    try:
        as_stored(start.options.get("state"))
    except ValueError as error:
        raise ConfigError(
            f"'{start.runnable.name}' was given something that a durable run cannot store: {error}. Use JSON values."
        ) from error
    return kept


@contextlib.contextmanager
def options_as_stored(start: Start, stored: Json, *, is_replay: bool) -> Iterator[Json]:
    """Gives the options that the run began with, whatever has been done to the caller's objects since.

    An agent's `state` is the caller's own dictionary. A replay starts from a copy, whose changes the caller then gets.
    """
    options = start.options | as_stored(stored["options"])
    given = start.options.get("state") if start.runnable.kind == "agent" else None
    if given is not None and not is_replay:
        options["state"] = given
    try:
        yield options
    finally:
        if given is not None and is_replay:
            for key in stored["options"]["state"].keys() - options["state"].keys():
                given.pop(key, None)
            given.update(options["state"])


def from_json(data: Json, root: str, caller_id: str, runnable: Runnable, needs: RunNeeds) -> Start:
    """Raises `RunError` if this hub cannot open the caller's secrets."""
    known = needs.callers.caller(caller_id, data["profile"])
    all_secrets = dict(known.secrets)
    if data["secrets"]:
        given = needs.seal.open(data["secrets"], "run", root, caller_id)
        if given is None:
            raise RunError("its caller's secrets were sealed with another `secret`. Give all replicas the same one.")
        all_secrets |= given
    admitted_by = data["admitted_by"] if "admitted_by" in data else _admission_in_format_1(data, caller_id, needs)
    caller = replace(known, secrets=all_secrets, attributes=data.get("attributes", {}), admitted_by=admitted_by)
    # With no profile then, it has none now, whatever this hub's default is.
    profile = needs.callers.profile_of(caller) if caller.profile else EVERYTHING
    if caller.id == LOCAL.id and not (admitted_by or all_secrets or caller.attributes):
        caller = LOCAL
    context = needs.callers.context(caller).but(profile=profile, depth=data["depth"])
    return Start(runnable, data["prompt"], context, data["options"], data.get("admitted", True), data.get("uncounted"))


def _admission_in_format_1(data: Json, caller_id: str, needs: RunNeeds) -> Literal["token", "oidc"] | None:
    if data.get("token") is not None:
        return "token"
    return "oidc" if needs.callers.issuer_users and caller_id != LOCAL.id else None


def stated_caller(name: str | None, profile: str | None, needs: RunNeeds) -> Caller:
    """Returns the caller that a schedule names. One who has a token has that token's rights."""
    if name is None:
        return replace(LOCAL, profile=profile) if profile else LOCAL
    configured = needs.callers.configured(name)
    return configured if configured and profile is None else Caller(name, profile)
