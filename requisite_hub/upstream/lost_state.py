"""Tells whoever had used a server, in their next result, that it has restarted."""

from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.upstream.connection import Connection
from requisite_hub.wire import protocol

_REMEMBERED = 20_000


class LostState:
    def __init__(self, server: str) -> None:
        self._server = server
        self.last_answered_by: dict[object, int] = {}
        """For each session, run or caller, the serial number of the connection that last answered it."""

    def note(self, user: object, connection: Connection, result: Result, context: CallContext) -> None:
        """Takes note of the first answer that a user gets from a connection."""
        if self.last_answered_by.pop(user, None) is not None:
            warning = f"Server {self._server} has restarted. Whatever it kept in memory from earlier calls is gone."
            result.note(protocol.RESTARTED_KEY, warning).tell(warning)
            context.host.notify("notifications/message", {"level": "warning", "logger": "hub", "data": warning})
        self.last_answered_by[user] = connection.serial
        if len(self.last_answered_by) > _REMEMBERED:
            self.forget(next(iter(self.last_answered_by)))

    def forget(self, user: object) -> None:
        self.last_answered_by.pop(user, None)
