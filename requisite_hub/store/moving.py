"""What a project's default store still holds once its config names another."""

import contextlib
import sqlite3
from pathlib import Path

from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ConfigError
from requisite_hub.store import sqlite

_WORTH_KEEPING = {
    "durable runs that have not ended": "SELECT count(*) FROM runs WHERE ended IS NULL AND definition IS NOT NULL "
    "AND json_extract(start, '$.mapped') IS NULL",
    "turns of conversations": "SELECT count(*) FROM hub_conversations WHERE json_type(record, '$.messages') = 'array'",
}


def refuse_to_leave_behind(default: Path, url: str) -> None:
    """Raises `ConfigError` if runs or conversations would seem to vanish because `store` is now `url`."""
    if url == f"sqlite:///{default}" or not default.exists():
        return
    left = []
    with contextlib.closing(sqlite.connect(default)) as connection:
        for what, query in _WORTH_KEEPING.items():
            with contextlib.suppress(sqlite3.OperationalError):  # It has no such table.
                if count := connection.execute(query).fetchone()[0]:
                    left.append(f"{count} {what}")
    if left:
        raise ConfigError(
            f"store: {default} still holds {' and '.join(left)}, which {redact(url)} would not have. Remove `store` "
            "to go on with them, or move that file away to start afresh."
        )
