"""A request of the page's, with who made it and what they may do."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from starlette.requests import Request

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.serving.dispatch import needed
from requisite_hub.serving.gate import TurnedAway


@dataclass(frozen=True)
class PageRequest:
    http: Request
    given: Json
    """The query, or the body."""
    context: CallContext
    """What the visitor's own calls have."""
    viewer: CallContext
    """What decides whose calls, runs and approvals they see. It oversees only an admin or the proven owner."""
    unlocked: bool
    """Whether it came with the secret, which shows that a person is there."""

    @property
    def operates(self) -> bool:
        """Whether the visitor may have what all callers share: servers' logs and restarts, and usage."""
        return self.context.oversees

    def need_secret(self, doing: str) -> None:
        if not self.unlocked:
            raise TurnedAway(403, f"{doing} needs the secret that was printed with the dashboard's address.")

    def need_operator(self, thing: str) -> None:
        if not self.operates:
            raise TurnedAway(403, f"{thing} covers every caller, so it needs a profile with admin: true.")

    def one_of(self, key: str, choices: Collection[str]) -> str:
        if (value := needed(self.given, key)) not in choices:
            raise TurnedAway(400, f"'{key}' must be one of {', '.join(choices)}.")
        return str(value)

    def text(self, key: str) -> str | None:
        """Returns an optional field, with None for one that is blank."""
        if self.given.get(key) is None:
            return None
        return str(needed(self.given, key)).strip() or None


Endpoint = Callable[[PageRequest], Awaitable[Json]]
