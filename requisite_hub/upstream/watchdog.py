"""Ends the servers' process groups when the hub dies without the chance to do it itself."""

import contextlib
import functools
import subprocess
import sys
from typing import Any

# Reads "+ GROUP" and "- GROUP" lines. The pipe closes however the hub ends, even by SIGKILL.
_SCRIPT = """
trap '' INT TERM HUP
groups=' '
while read -r sign group; do
  case $sign$groups in
    +*) groups="$groups$group " ;;
    *" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
[ "$groups" = ' ' ] && exit
for group in $groups; do kill -s TERM -- "-$group"; done
sleep 1
for group in $groups; do kill -s KILL -- "-$group"; done
"""

if sys.platform == "win32":
    _jobs: dict[int, Any] = {}

    def watch(pid: int) -> None:
        """A job object ends its processes when its last handle closes, which the hub's death does too."""
        import win32api
        import win32con
        import win32job

        create_job: Any = win32job.CreateJobObject  # Its stub says that it returns nothing.
        job = _jobs[pid] = create_job(None, "")
        limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
        rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
        win32job.AssignProcessToJobObject(job, win32api.OpenProcess(rights, False, pid))

    def forget(pid: int) -> None:
        _jobs.pop(pid).Close()

else:
    _groups: set[int] = set()

    @functools.cache
    def _watchdog() -> "subprocess.Popen[bytes]":
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            cwd="/",
            env={"PATH": "/usr/bin:/bin"},
            **quiet,
        )

    def _tell(lines: str) -> None:
        if _watchdog().poll() is not None:
            _watchdog.cache_clear()
            lines = "".join(f"+ {group}\n" for group in _groups)
        with contextlib.suppress(BrokenPipeError):
            pipe = _watchdog().stdin
            assert pipe is not None
            pipe.write(lines.encode())

    def watch(pid: int) -> None:
        _groups.add(pid)
        _tell(f"+ {pid}\n")

    def forget(pid: int) -> None:
        _groups.discard(pid)
        _tell(f"- {pid}\n")
