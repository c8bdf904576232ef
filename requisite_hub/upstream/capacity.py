"""Shares out the hub's connections, calls and sockets among its servers and callers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from requisite_hub._runtime.descriptors import descriptor_limit
from requisite_hub._runtime.shares import Shares, server_share_of, share_of
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.errors import LimitError, Unavailable
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.instance import Instance

_CONNECTIONS = "processes and sessions of servers in use"
_SOCKETS = "requests open to remote servers"
_DESCRIPTORS = "the limit on open files (ulimit -n)"


@dataclass(eq=False)
class Slot:
    """The place of one caller's or session's own connection."""

    server: str
    caller: Caller
    instance: Instance
    is_idle: Callable[[], bool]


class Capacity:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.configure(has_one_server=True)
        self._slots: set[Slot] = set()
        self._slots_by_server = Shares(_CONNECTIONS, "limits.connections", "server")
        self._slots_by_caller = Shares(_CONNECTIONS, "limits.connections")
        self._sockets_by_server = Shares(_SOCKETS, _DESCRIPTORS, "server")
        self._sockets_by_caller = Shares(_SOCKETS, _DESCRIPTORS)

    def occupy(self, slot: Slot) -> None:
        """Makes room by stopping an idle connection, the holder's own if it is over its share. Raises `Unavailable`."""
        limit = self._environment.config.settings.limits.connections
        caller = slot.caller.id
        if slot.caller is not LOCAL and self._slots_by_caller.held_by(caller) >= share_of(limit):
            own = [other for other in self._slots if other.caller.id == caller]
            self._stop_one_of(own, self._slots_by_caller.refusal(caller, limit))
        if not self._has_one_server and self._slots_by_server.held_by(slot.server) >= server_share_of(limit):
            own = [other for other in self._slots if other.server == slot.server]
            self._stop_one_of(own, self._slots_by_server.refusal(slot.server, limit))
        if len(self._slots) >= limit:
            self._stop_one_of(list(self._slots), self._slots_by_caller.refusal(caller, limit))
        self._slots.add(slot)
        self._slots_by_server.add(slot.server, 1)
        self._slots_by_caller.add(caller, 1)

    def _stop_one_of(self, slots: list[Slot], refusal: LimitError) -> None:
        """Whoever holds the most gives one up: the one that has gone unused the longest."""
        idle = [slot for slot in slots if slot.is_idle()]
        if not idle:
            raise Unavailable(f"{refusal} If a client opens a session for each call, set isolation: caller.")
        chosen = min(idle, key=lambda slot: (-self._slots_by_caller.held_by(slot.caller.id), slot.instance.used_at))
        self.vacate(chosen)
        chosen.instance.stop()

    def vacate(self, slot: Slot) -> None:
        if slot in self._slots:
            self._slots.remove(slot)
            self._slots_by_server.give_back(slot.server)
            self._slots_by_caller.give_back(slot.caller.id)

    def configure(self, *, has_one_server: bool) -> None:
        self._has_one_server = has_one_server
        limit = self._environment.config.settings.limits.calls_in_flight
        self.calls_per_server = limit if has_one_server else server_share_of(limit)

    def too_many_calls(self, server: str) -> Unavailable:
        return Unavailable(
            f"Server '{server}' has {self.calls_per_server} calls in flight, which is one server's share. "
            "Try again, or raise limits.calls_in_flight."
        )

    @cached_property
    def _sockets(self) -> int:
        """Hosts' connections may take half of the descriptors, and files and pipes need some too."""
        return descriptor_limit() * 2 // 5

    def take_socket(self, server: str, caller: Caller) -> None:
        """Raises `Unavailable`."""
        try:
            if self._sockets_by_caller.is_full(caller.id, self._sockets, alone=caller is LOCAL):
                raise self._sockets_by_caller.refusal(caller.id, self._sockets)
            self._sockets_by_server.take(server, self._sockets, alone=self._has_one_server)
        except LimitError as error:
            raise Unavailable(str(error)) from None
        self._sockets_by_caller.add(caller.id, 1)

    def give_back_socket(self, server: str, caller: Caller) -> None:
        self._sockets_by_server.give_back(server)
        self._sockets_by_caller.give_back(caller.id)
