"""Errors as JSON, so that a replay fails where the first try did, and in the same way."""

import sys

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact, redact_json
from requisite_hub.errors import HubError, describe

_MOVED = {
    "requisite_hub.core.errors": "requisite_hub.errors",
    "requisite_hub.runs.questions": "requisite_hub.core.questions",
    "requisite_hub.store.database": "requisite_hub.store.errors",
}
"""Where the errors of stored runs now live, by the module that a run recorded."""


def to_json(error: BaseException) -> Json:
    kind = type(error)
    simple = (str, int, float, bool, type(None))
    return {
        "type": [kind.__module__, kind.__qualname__],
        "text": redact(str(error)),
        "message": redact(describe(error)),
        "expected": isinstance(error, HubError),
        "fields": redact_json({key: value for key, value in vars(error).items() if isinstance(value, simple)}),
    }


def from_json(data: Json) -> Exception:
    """Nothing is imported or called on the store's word. An error that cannot be made again becomes a `HubError`."""
    module, name = data["type"]
    kind = getattr(sys.modules.get(_MOVED.get(module, module)), name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        try:
            error = kind.__new__(kind)
            error.args = (data["text"],)
            vars(error).update(data["fields"])
            if str(error) == data["text"] or isinstance(error, KeyError):
                return error
        except (TypeError, AttributeError):
            pass
    return HubError(data["message"])
