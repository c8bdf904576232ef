"""Tells the threads that only take work from outside the process from those that any code may hand work to."""

import sys
import threading
import traceback
from types import FrameType

_WEB_SERVERS = frozenset({"anyio", "asgiref", "uvicorn", "hypercorn", "socketserver", "grpc", "streamlit"})


def is_worker(ident: int | None) -> bool:
    """Returns False for the main thread, for the hub's own, and for one that a web server answers requests on."""
    if ident is None or ident == threading.main_thread().ident:
        return False
    if any(each.ident == ident and each.name.startswith("requisite-hub") for each in threading.enumerate()):
        return False
    top = sys._current_frames().get(ident)
    return top is None or not any(_serves_requests(frame) for frame, _ in traceback.walk_stack(top))


def _serves_requests(frame: FrameType) -> bool:
    is_wsgi = "start_response" in frame.f_code.co_varnames
    return is_wsgi or frame.f_globals.get("__name__", "").partition(".")[0] in _WEB_SERVERS
