"""Tells a thread that was handed work with no context from one that serves an application's requests."""

import contextvars
import sys
from types import FrameType

_SERVERS = frozenset(
    {
        "anyio",
        "asgiref",
        "uvicorn",
        "hypercorn",
        "socketserver",
        "grpc",
        "celery",
        "apscheduler",
        "streamlit",
        "ipykernel",
    }
)
"""Packages whose threads take their work from outside the process, or carry the context with it."""
_HANDING_OVER = ("threading", "concurrent.futures.thread")


def is_bare_worker(thread: int) -> bool:
    """Returns whether a thread may be working for another one, without that one's context variables."""
    frame = sys._current_frames().get(thread)
    while frame:
        if _serves_requests(frame) or _has_a_context(frame):
            return False
        frame = frame.f_back
    return True


def _serves_requests(frame: FrameType) -> bool:
    is_wsgi = "start_response" in frame.f_code.co_varnames
    return is_wsgi or frame.f_globals.get("__name__", "").partition(".")[0] in _SERVERS


def _has_a_context(frame: FrameType) -> bool:
    """`Context.run` has no frame of its own, so it is looked for in the frame that calls it."""
    module = frame.f_globals.get("__name__")
    if module == "requisite_hub._runtime.threads":
        return True
    if module not in _HANDING_OVER:
        return False
    holder = frame.f_locals.get("self")
    job = frame.f_locals.get("fn") or getattr(holder, "fn", None) or getattr(holder, "_target", None)
    job = getattr(job, "func", job)  # `asyncio.to_thread` makes a partial of it.
    return isinstance(getattr(job, "__self__", None), contextvars.Context)
