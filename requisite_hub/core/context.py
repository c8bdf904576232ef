"""What travels with a call. It is bound to the connection, and never read from `_meta`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.deadlines import Pauses
from requisite_hub.core.profiles import EVERYTHING, Profile
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ProtocolError

MISSING_CAPABILITY = -32021
_CAPABILITY_FOR = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
ASKABLE = frozenset(_CAPABILITY_FOR.values())
"""The capabilities by which a host says that it answers questions."""


@dataclass(frozen=True)
class Caller:
    """Whose call it is."""

    id: str
    profile: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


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

    def flattened(self) -> list["Scope"]:
        return [self, *(scope for member in self.members for scope in member.flattened())]


class Host:
    """The program at the other end of a call. This base class stands for one that cannot be asked anything."""

    capabilities: Mapping[str, Any] = {}
    log_level: str | None = None
    modern = False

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
        if method != "elicitation/create" or not isinstance(offered, dict):
            return offered is not None
        mode = (params or {}).get("mode", "form")
        # An empty object predates URL mode, and means forms.
        return mode in offered or (mode == "form" and "url" not in offered)

    async def ask(self, method: str, params: Json | None) -> Json:
        raise self.cannot(method)

    def notify(self, method: str, params: Json) -> None:
        """Send a notice that belongs to this call, such as a log message."""

    @staticmethod
    def cannot(method: str) -> ProtocolError:
        needed = _CAPABILITY_FOR.get(method, method)
        message = f"This call needs a client with the {needed} capability."
        return ProtocolError(MISSING_CAPABILITY, message, {"requiredCapabilities": {needed: {}}})


NOBODY = Host()


@dataclass(frozen=True)
class Approval:
    """A call that waits for a person's yes."""

    tool: str
    arguments: Json
    caller: str
    run_id: str | None = None


Verdict = bool | Literal["run"]
"""No, yes this once, or yes for the rest of the run."""

Progress = Callable[[float, float | None, str | None], None]
"""Takes how far the work is, the total if known, and a message."""


@dataclass(slots=True)
class CallContext:
    """Cancellation travels with the task that holds this context."""

    caller: Caller = LOCAL
    profile: Profile = EVERYTHING
    host: Host = NOBODY
    progress: Progress | None = None
    relay: Json | None = None
    """Request fields that go to the server as they came: `_meta`, and any that the hub does not know."""
    direct: bool = False
    """The host made this very call, so a server's question or task handle may be returned to it as the result."""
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
    approver: Callable[[Approval], Awaitable[Verdict]] | None = None
    """Takes over approvals, as a durable run does."""
    granted: set[str] | None = None
    """Tools approved for the rest of the outermost run."""
    pauses: Pauses = field(default_factory=Pauses)

    def but(self, **changes: Any) -> "CallContext":
        return replace(self, **changes)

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
