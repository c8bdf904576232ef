"""Shell commands, inside bubblewrap where there is one."""

import asyncio
import shutil
import sys
import tempfile
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from requisite_hub import BuiltinSetup, ConfigError, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.processes import bare_environment, run_program
from requisite_hub_servers.support.sandbox import bubblewrap
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice


@dataclass
class Ran:
    exit_code: int | None
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    sandboxed: bool

    def as_text(self) -> str:
        text = self.stdout + (f"\n[stderr]\n{self.stderr}" if self.stderr else "")
        text = with_notice(text, "The output is cut." if self.truncated else None)
        ending = f"Exit code {self.exit_code}." if self.exit_code or not text else None
        return with_notice(text, "It ran out of time, and was stopped." if self.timed_out else ending)


def build(
    setup: BuiltinSetup,
    *,
    root: str | None = None,
    write: bool = True,
    network: bool | None = None,
    readable: list[str] | None = None,
    variables: dict[str, str] | None = None,
    sandbox: bool | None = None,
    seconds: PositiveFloat = 30,
    memory_mb: PositiveInt = 2048,
) -> list[Tool]:
    confinement = Confinement.for_server(setup, root)
    others = [Confinement.for_server(setup, folder) for folder in readable or ()]
    bwrap = None if sandbox is False else shutil.which("bwrap")
    if not bwrap and (sandbox or not write or network is False):
        raise ConfigError("sandbox: true, write: false and network: false each need bubblewrap. Install bwrap.")
    if sys.platform == "win32" and not shutil.which("bash"):
        raise ConfigError("it needs bash on PATH, such as the one that comes with Git for Windows.")
    interpreter = shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash") or "/bin/sh"
    # A limit on data, unlike one on address space, lets Node and Go reserve what they never use.
    limited = f'ulimit -d {memory_mb * 1024}; ulimit -c 0; exec "$0" -c -- "$1"'

    @offer(Permission.DANGEROUS, open_world=bool(network or not bwrap), timeout=seconds + 30)
    async def shell(command: Annotated[str, Field(max_length=30_000)], stdin: str = "") -> Ran:
        """Run a shell command in the root folder. Each call starts afresh, and ends all that it started."""
        with tempfile.TemporaryDirectory(prefix="requisite-hub-", ignore_cleanup_errors=True) as scratch:
            wrapper, home = [], "/tmp" if bwrap else scratch
            if bwrap:
                wrapper = await asyncio.to_thread(
                    bubblewrap, bwrap, confinement, others, scratch, write=write, network=bool(network)
                )
            finished = await run_program(
                [*wrapper, interpreter, "-c", limited, interpreter, command],
                folder=confinement.root,
                environment={**bare_environment(), "HOME": home, "TMPDIR": home, **(variables or {})},
                seconds=seconds,
                largest=LONGEST_TEXT // 2,
                given=stdin.encode(),
            )
        output, errors = (stream.decode(errors="replace") for stream in (finished.output, finished.errors))
        if bwrap and finished.code == 1 and errors.startswith("bwrap: "):
            raise ToolError(
                f"The sandbox cannot start, so nothing was run. {errors.strip()}\n"
                "Allow unprivileged user namespaces on this machine, or set sandbox: false to do without."
            )
        return Ran(finished.code, output, errors, finished.code is None, finished.truncated, bool(bwrap))

    return [shell]
