"""Connections to Postgres that give up on a server that has fallen silent."""

import threading
from time import monotonic
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from requisite_hub.store.errors import DEADLINE, StoreOutage

T = TypeVar("T")
_SHORT_TRY = 4


class PostgresConnection(psycopg.Connection[Any]):
    """No setting of libpq covers a server that is frozen while its machine still acknowledges packets."""

    seconds = DEADLINE
    """How long the answer to one statement may take."""
    abandoned: threading.Event | None = None
    """Once this is set, no answer is waited for."""

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(self._in_time(gen), *args, **kwargs)
        except TimeoutError:
            self.close()  # The server then rolls back.
            raise psycopg.OperationalError(f"it gave no answer within {self.seconds:g} s") from None

    def _in_time(self, operation: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this ten times a second, also when nothing has arrived."""
        deadline = monotonic() + self.seconds
        try:
            wanted = next(operation)
            while True:
                ready = yield wanted
                if not ready and (monotonic() > deadline or (self.abandoned and self.abandoned.is_set())):
                    raise TimeoutError
                wanted = operation.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def connect(url: str, seconds: float = DEADLINE) -> PostgresConnection:
    """Connects within the deadline, unless the address sets a time-out of its own."""
    options: dict[str, Any] = {"connect_timeout": int(seconds)} | conninfo_to_dict(url)
    return PostgresConnection.connect(**options)


def connect_when_it_is_back(url: str, abandoned: threading.Event) -> PostgresConnection:
    """Tries to connect twice a second, until that works or `abandoned` is set."""
    while not abandoned.is_set():
        try:
            connection = connect(url, _SHORT_TRY)
        except psycopg.OperationalError:
            abandoned.wait(0.5)
        else:
            connection.abandoned = abandoned
            return connection
    raise StoreOutage("The hub closed while its store was away.")
