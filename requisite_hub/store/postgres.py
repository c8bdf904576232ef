"""Connections to Postgres that give up on a server that has fallen silent."""

from time import monotonic
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from requisite_hub.store.errors import DEADLINE

T = TypeVar("T")


class PostgresConnection(psycopg.Connection[Any]):
    """No setting of libpq covers a server that is frozen while its machine still acknowledges packets."""

    seconds = DEADLINE
    """How long the answer to one statement may take."""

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
                if not ready and monotonic() > deadline:
                    raise TimeoutError
                wanted = operation.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def connect(url: str) -> PostgresConnection:
    """Connects within the deadline, unless the address sets a time-out of its own."""
    options: dict[str, Any] = {"connect_timeout": int(DEADLINE)} | conninfo_to_dict(url)
    return PostgresConnection.connect(**options)
