"""The hub's loop outlives the program's last line, and must neither crash its exit nor fail those who come late."""

import subprocess
import sys

import pytest


def exit_of(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
def test_a_timer_that_is_due_after_python_has_ended_does_not_crash_the_process():
    ended = exit_of("""
import ctypes
from requisite_hub._runtime import portal

libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(400_000), None)  # As a library that tidies up after Python does.
portal.apply(lambda: portal.loop().call_later(0.25, int))
""")
    assert (ended.returncode, ended.stderr) == (0, "")


def test_an_exit_handler_that_runs_after_the_hubs_own_can_still_use_one():
    ended = exit_of("""
import atexit

@atexit.register
def late():
    print(portal.apply(lambda: "served"))

from requisite_hub._runtime import portal
portal.loop()
""")
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "served\n", "")
