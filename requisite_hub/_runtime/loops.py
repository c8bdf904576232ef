"""Event loops on threads of their own, which stand still while the process exits.

uvloop calls into Python for a timer or a socket even after Python has ended, and that crashes the process.
"""

import asyncio
import atexit
import sys
import threading

_PATIENCE = 0.5
"""Seconds that the exit waits for a loop. One that is stuck in Python code for longer ends as any daemon thread."""
_started: list[asyncio.AbstractEventLoop] = []
_resumed = threading.Event()
are_parked = False


def start(name: str) -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        loop = asyncio.new_event_loop()
    else:
        import uvloop

        loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    _started.append(loop)
    return loop


def forget() -> None:
    """For a forked child, which has none of their threads."""
    _started.clear()


def resume() -> None:
    """For an application's exit handler that runs after ours, and still has work for a hub."""
    _resumed.set()


@atexit.register  # Handlers run in reverse order, so hubs have closed by then.
def _park() -> None:
    global are_parked

    def stand_still(standing: threading.Event) -> None:
        standing.set()
        _resumed.wait()

    for loop in _started:
        standing = threading.Event()
        loop.call_soon_threadsafe(stand_still, standing)
        standing.wait(_PATIENCE)
    are_parked = True
