"""The id under which a host knows a server's task. It says where the task runs, and works for its own caller alone."""

import base64
import contextlib
import hmac

from requisite_hub._runtime.codec import decode, encode


def public_id(secret: str, caller: str, server: str, task: object) -> str:
    """Returns the same id each time, on every replica that has the secret."""
    place = encode([server, task])
    signature = hmac.digest(secret.encode(), encode(["task", caller]) + place, "sha256")[:18]
    return base64.urlsafe_b64encode(signature + place).decode()


def place_of(secret: str, caller: str, public: str) -> tuple[str, object] | None:
    """Returns the server and its own id for the task, or None unless this caller was given the id."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        server, task = decode(base64.urlsafe_b64decode(public)[18:])
        if hmac.compare_digest(public, public_id(secret, caller, server, task)):
            return server, task
    return None
