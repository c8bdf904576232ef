"""The one stream of what happens in a hub."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from requisite_hub.core.codec import Json
from requisite_hub.core.secrets import log


@dataclass(frozen=True, slots=True)
class Event:
    kind: str
    """Such as `call`, `failover`, `server` or `step`."""
    time: float
    data: Json


Subscriber = Callable[[Event], None]


class Events:
    def __init__(self) -> None:
        self._subscribers: tuple[tuple[Subscriber, frozenset[str]], ...] = ()
        self.wanted: frozenset[str] = frozenset()
        """The kinds that someone listens to; `*` is all of them."""

    def subscribe(self, subscriber: Subscriber, *kinds: str) -> Callable[[], None]:
        """Call `subscriber` on the hub's loop for each event of these kinds, or of all. It must not block.

        Returns a function that ends the subscription.
        """
        entry = subscriber, frozenset(kinds or ["*"])
        self._keep(*self._subscribers, entry)
        return lambda: self._keep(*(other for other in self._subscribers if other is not entry))

    def _keep(self, *subscribers: tuple[Subscriber, frozenset[str]]) -> None:
        self._subscribers = subscribers
        self.wanted = frozenset(kind for _, kinds in subscribers for kind in kinds)

    def wants(self, kind: str) -> bool:
        return kind in self.wanted or "*" in self.wanted

    def emit(self, kind: str, /, **data: object) -> None:
        if not self.wants(kind):
            return
        event = Event(kind, time.time(), data)
        for subscriber, kinds in self._subscribers:
            if kind in kinds or "*" in kinds:
                try:
                    subscriber(event)
                except Exception:
                    log.exception("An event subscriber failed")
