"""The hub logs nothing until a program asks it to."""

import json
import logging
from datetime import UTC, datetime
from typing import TextIO

from requisite_hub._runtime.redaction import log, redact
from requisite_hub.errors import ConfigError

_NAME = "requisite-hub"
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_text:  # The logger's filter has redacted the traceback into this.
            line["exception"] = record.exc_text
        return redact(json.dumps(line, default=str))


def configure_logging(level: int | str = "INFO", *, json_format: bool = False, stream: TextIO | None = None) -> None:
    """Send the hub's log to `stream`, by default stderr. A second call replaces the first."""
    try:
        log.setLevel(level.upper() if isinstance(level, str) else level)
    except ValueError as error:
        raise ConfigError(f"There is no log level '{level}'. Use DEBUG, INFO, WARNING or ERROR.") from error
    for earlier in [handler for handler in log.handlers if handler.name == _NAME]:
        log.removeHandler(earlier)
    handler = logging.StreamHandler(stream)
    handler.name = _NAME
    handler.setFormatter(_JsonLines() if json_format else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.propagate = False  # Or a program that logs too would show each line twice.
