"""What a durable run was started with, in a form that another process can start it from again."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from requisite_hub.core import files
from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.errors import ConfigError
from requisite_hub.core.profiles import EVERYTHING
from requisite_hub.core.runs import Runnable
from requisite_hub.runs.questions import RunError

if TYPE_CHECKING:
    from requisite_hub.hub.engine import Engine
    from requisite_hub.hub.runs import Runs


@dataclass
class Start:
    runnable: Runnable
    prompt: str
    context: CallContext
    options: dict[str, Any] = field(default_factory=dict)


def fingerprint(runnable: Runnable) -> str:
    return files.fingerprint(runnable.describe_definition())


def to_json(start: Start, run: str, engine: "Engine") -> Json:
    caller, profile = start.context.caller, start.context.profile.name
    # Those of the config are looked up again, so that a changed one is used. Any others are sealed.
    configured = _configured(engine, caller.id, profile).secrets
    given = {name: value for name, value in caller.secrets.items() if configured.get(name) != value}
    return {
        "prompt": start.prompt,
        "options": _kept_options(start),
        "profile": profile,
        "secrets": engine.edge.seal.close(given, "run", run, caller.id) if given else None,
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


def from_json(data: Json, run: str, caller_id: str, runnable: Runnable, engine: "Engine") -> Start:
    secrets = dict(_configured(engine, caller_id, data["profile"]).secrets)
    if data["secrets"]:
        given = engine.edge.seal.open(data["secrets"], "run", run, caller_id)
        if given is None:
            raise RunError("its caller's secrets were sealed with another `secret`. Give all replicas the same one.")
        secrets |= given
    caller = Caller(caller_id, data["profile"], secrets)
    # With no profile then, it has none now, whatever this hub's default is.
    profile = engine.profile_of(caller) if caller.profile else EVERYTHING
    return Start(runnable, data["prompt"], CallContext(caller, profile, depth=data["depth"]), data["options"])


def _configured(engine: "Engine", caller: str, profile: str | None) -> Caller:
    return engine.access.caller(caller, profile) if hasattr(engine, "access") else Caller(caller, profile)


class Definitions:
    """The durable agents and workflows that this hub has known, earlier versions included."""

    def __init__(self, part: "Runs") -> None:
        self._part = part
        self._used: dict[str, Runnable] = {}

    def remember(self, runnable: Runnable) -> str:
        self._used[mark := fingerprint(runnable)] = runnable
        return mark

    def known(self) -> dict[str, Runnable]:
        used = {mark: runnable for mark, runnable in self._used.items() if fingerprint(runnable) == mark}
        return used | {fingerprint(runnable): runnable for runnable in self._part.offered.values()}

    def find(self, name: str, mark: str) -> Runnable | None:
        """The version that a run began with, or failing that the present one."""
        present, used = self._part.offered.get(name), self._used.get(mark)
        return next((found for found in (present, used) if found and fingerprint(found) == mark), present or used)
