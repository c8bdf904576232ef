"""What travels with a call. It is bound to the connection, and never read from `_meta`."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, to_text
from requisite_hub._runtime.deadlines import Pauses
from requisite_hub.core.profiles import EVERYTHING, Profile
from requisite_hub.core.rules import Rules
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, ProtocolError

MISSING_CAPABILITY = -32021
_CAPABILITY_FOR = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
ASKABLE = frozenset(_CAPABILITY_FOR.values())
"""The capabilities by which a host says that it answers questions."""


@dataclass(frozen=True)
class Caller:
    """Whose call it is."""

    id: str
    """Non-empty text. Conversations, memory, runs and sign-ins are kept under it."""
    profile: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    attributes: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Facts about the caller, such as their tenant, as JSON values. No model can change them."""
    admitted_by: Literal["token", "oidc"] | None = field(default=None, compare=False, repr=False)
    """Which part of `auth` let them in, and so where their present rights are looked up."""

    def __post_init__(self) -> None:
        given: object = self.id
        if not isinstance(given, str) or not given.strip():
            advice = "Pass it as str(id)." if given else "Turn away a user who has not signed in."
            raise ConfigError(f"A caller's id must be non-empty text, not {self.id!r}. {advice}")


LOCAL = Caller("local")
"""The one user of a hub that has no authentication."""


@dataclass(frozen=True, eq=False)
class Scope:
    """What an agent, a workflow or a `requires` handle may reach."""

    requires: tuple[str, ...] = ()
    own: tuple[Tool, ...] = ()
    """Tools that nobody else sees."""
    members: tuple["Scope", ...] = ()
    """The scopes of the runs that it starts itself, such as a workflow's agents."""
    search: bool = False
    """Show the search tools in place of the list."""
    code: bool = False
    """Offer `hub_code`."""
    starts: tuple[str, ...] = ()
    """The names of the members, at any depth, that it cannot finish without."""

    def flattened(self) -> list["Scope"]:
        return [self, *(scope for member in self.members for scope in member.flattened())]


class Host:
    """The program at the other end of a call. This base class stands for one that cannot be asked anything."""

    capabilities: Mapping[str, Any] = {}
    log_level: str | None = None
    modern = False
    approved: set[str] | None = None
    """The keys of the approvals that its request has got, where that may take several rounds."""

    @property
    def session(self) -> object:
        """The same object for all calls of one connection."""
        return self

    @property
    def lasting_session(self) -> "Host | None":
        """The session, if it outlasts this call."""
        return None

    def has_extension(self, name: str) -> bool:
        return name in (self.capabilities.get("extensions") or ())

    def can(self, method: str, params: Json | None = None) -> bool:
        """Whether the host said that it answers this question."""
        offered = self.capabilities.get(_CAPABILITY_FOR.get(method, ""))
        if method == "sampling/createMessage" and params and ("tools" in params or "toolChoice" in params):
            return isinstance(offered, dict) and "tools" in offered
        if method != "elicitation/create" or not isinstance(offered, dict):
            return offered is not None
        mode = (params or {}).get("mode", "form")
        # An empty object predates URL mode, and means forms.
        return mode in offered or (mode == "form" and "url" not in offered)

    async def ask(self, method: str, params: Json | None) -> Json:
        raise self.cannot(method)

    async def confirm(self, params: Json) -> Json:
        """Asks for an approval before anything has been done, so the host may answer by making the call again."""
        return await self.ask("elicitation/create", params)

    def notify(self, method: str, params: Json) -> None:
        """Send a notice that belongs to this call, such as a log message."""

    @staticmethod
    def cannot(method: str) -> ProtocolError:
        needed = _CAPABILITY_FOR.get(method, method)
        message = f"This call needs a client with the {needed} capability."
        return ProtocolError(MISSING_CAPABILITY, message, {"requiredCapabilities": {needed: {}}})


NOBODY = Host()


APPROVAL_KEY = "requisite-hub/approval"
"""In a form's `_meta`, it says that to accept the form is to approve a call, whatever is filled in."""
REST_OF_RUN: Json = {"type": "boolean", "title": "Also for the same call later in this run", "default": False}


_UNSEEN = re.compile("[\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")
"""These show as nothing, or reorder what is around them, so a person would read other arguments than are sent."""


def _escaped(found: re.Match[str]) -> str:
    return json.dumps(found[0])[1:-1]


@dataclass(frozen=True)
class Approval:
    """A call that waits for a person's yes. The yes covers this source and these final arguments, and no others."""

    tool: str
    arguments: Json
    """As the caller gave them."""
    caller: str
    run_id: str | None = None
    source: str | None = None
    """Who would get the call, such as `staging.drop`."""
    final_arguments: Json | None = None
    """What the source would get, after defaults and mapping."""
    approved_by: str | None = None
    """The profile whose callers may answer. With None, the one who asked may."""
    destination: str = field(default="", repr=False)
    """A fingerprint of where the config says that the source is, or of a workflow's or agent's definition."""

    @property
    def key(self) -> str:
        """Two approvals have the same key if a yes to one is a yes to the other."""
        return files.fingerprint(self.tool, self.source, self.destination, to_text(self.sent), self.approved_by)

    @property
    def message(self) -> str:
        """The question, as a person is shown it."""
        at = f" at {self.source}" if self.source not in (None, self.tool) else ""
        return f"Allow a call to {self.tool}{at} with these arguments?\n{_UNSEEN.sub(_escaped, to_text(self.sent))}"

    @property
    def sent(self) -> Json:
        """The arguments that a yes lets through."""
        return self.arguments if self.final_arguments is None else self.final_arguments


@dataclass(frozen=True)
class Decision:
    """A person's answer to an approval."""

    approved: bool
    reason: str | None = None
    """Why not. The model is told."""
    by: str | None = None
    """The id of the caller who answered."""
    rest_of_run: bool = False
    """The same call may be made again in this run without a question."""

    def __bool__(self) -> bool:
        return self.approved is True

    @classmethod
    def of(cls, verdict: object) -> "Decision":
        """Reads what a callback returned. Anything but a clear yes is a no."""
        if isinstance(verdict, Decision):
            return verdict
        if isinstance(verdict, str) and verdict == "run":
            return cls(True, rest_of_run=True)
        return cls(verdict is True)


Verdict = bool | Literal["run"] | Decision
"""No, yes this once, yes for the rest of the run, or an answer with its reason and who gave it."""
Approver = Callable[[Approval], Awaitable[Verdict | None]]
"""None means that it has nobody to ask."""

Progress = Callable[[float, float | None, str | None], None]
"""Takes how far the work is, the total if known, and a message."""


class CallContext(msgspec.Struct):
    """Cancellation travels with the task that holds this context."""

    caller: Caller = LOCAL
    profile: Profile = EVERYTHING
    host: Host = NOBODY
    progress: Progress | None = None
    relay: Json | None = None
    """Request fields that go to the server as they came: `_meta`, and any that the hub does not know."""
    direct: bool = False
    """The host made this very call, so a server's question or task handle may be returned to it as the result."""
    restartable: bool = False
    """The host's request stands for this one call, as `hub_call` does, so it can start over after an approval."""
    polls_tasks: bool = False
    """A server insists on a task, and the hub will wait for it in the host's place."""
    pinned: str | None = None
    """The source whose question this call answers. No other may take it."""
    needs_approval: bool = False
    """The host did not see this call, so it has not approved it."""
    scope: Scope | None = None
    depth: int = 0
    """How many runs enclose the call."""
    run: Any = None
    """The innermost enclosing `Run`."""
    call_id: str | None = None
    """The model's id for the tool call, inside an agent."""
    approver: Approver | None = None
    """Takes over approvals, as a durable run does."""
    granted: set[str] | None = None
    """The keys of the approvals that hold for the rest of the outermost run."""
    pauses: Pauses = msgspec.field(default_factory=Pauses)
    request_id: int | str | None = None
    """The JSON-RPC id of the host's request."""
    traced: Callable[..., Awaitable[Any]] | None = None
    """Set while a trace is recorded. It makes the span of a request to a server."""
    home: Any = None
    """What users' code reaches of the hub that the call is on."""
    rules: Rules = Rules()  # This one is never outdated.
    """Those that the call was checked against. Whatever sends it raises `Rerouted` if they are outdated."""

    def but(self, **changes: Any) -> "CallContext":
        return msgspec.structs.replace(self, **changes)

    @property
    def oversees(self) -> bool:
        """Whether this is an admin or the hub's own user, who may see other callers' runs and servers' raw output."""
        return self.profile.admin or self.caller is LOCAL

    def may_answer(self, asker: str, approved_by: str | None) -> bool:
        """Returns whether this caller may answer an approval of `asker`'s. Every route to an answer asks this."""
        if approved_by is not None:
            return self.profile.name == approved_by and self.caller.id != asker
        return self.oversees or self.caller.id == asker

    async def ask(self, method: str, params: Json | None = None) -> Json:
        """Put a question to the host. Time-outs stand still until it answers."""
        if not self.host.can(method, params):
            raise self.host.cannot(method)
        with self.pauses:
            return await self.host.ask(method, params)

    async def ask_form(self, message: str, schema: Json) -> Json | None:
        """What the host's user filled in, or None if they declined."""
        answer = await self.ask("elicitation/create", {"mode": "form", "message": message, "requestedSchema": schema})
        return answer.get("content") or {} if answer.get("action") == "accept" else None
