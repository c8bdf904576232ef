"""Shell commands, inside bubblewrap unless the config does without."""

import contextlib
import shutil
import sys
import tempfile
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from requisite_hub import BuiltinSetup, ConfigError, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.processes import bare_environment, run_program
from requisite_hub_servers.support.sandbox import Bubblewrap, Wrapper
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
    git: bool = False,
    readable: list[str] | None = None,
    variables: dict[str, str] | None = None,
    sandbox: bool = True,
    seconds: PositiveFloat = 30,
    memory_mb: PositiveInt = 2048,
) -> list[Tool]:
    confinement = Confinement.for_server(setup, root)
    others = [Confinement.for_server(setup, folder) for folder in readable or ()]
    walls = None
    if sandbox:
        walls = Bubblewrap(confinement, others, write=write, network=bool(network), git=git)
    elif not write or network is False:
        raise ConfigError("write: false and network: false each need the sandbox. Remove sandbox: false.")
    if sys.platform == "win32" and not shutil.which("bash"):
        raise ConfigError("it needs bash on PATH, such as the one that comes with Git for Windows.")
    interpreter = shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash") or "/bin/sh"
    limited = 'ulimit -c 0; exec "$0" -c -- "$1"'
    if sys.platform == "linux":
        # A limit on data, unlike one on address space, lets Node and Go reserve what they never use. macOS refuses it.
        limited = f"ulimit -d {memory_mb * 1024}; {limited}"

    async def shell(command: Annotated[str, Field(max_length=30_000)], stdin: str = "") -> Ran:
        with tempfile.TemporaryDirectory(prefix="requisite-hub-", ignore_cleanup_errors=True) as scratch:
            home = "/tmp" if walls else scratch
            async with walls.around(scratch) if walls else contextlib.nullcontext(Wrapper([], [])) as wrapper:
                finished = await run_program(
                    [*wrapper.words, interpreter, "-c", limited, interpreter, command],
                    folder=confinement.root,
                    environment={**bare_environment(), "HOME": home, "TMPDIR": home, **(variables or {})},
                    seconds=seconds,
                    largest=LONGEST_TEXT // 2,
                    given=stdin.encode(),
                    descriptors=wrapper.descriptors,
                )
        output, errors = (stream.decode(errors="replace") for stream in (finished.output, finished.errors))
        if sandbox and finished.code == 1 and errors.startswith("bwrap: "):
            raise ToolError(
                f"The sandbox cannot start, so nothing was run. {errors.strip()}\n"
                "Allow unprivileged user namespaces on this machine, or set sandbox: false to do without."
            )
        return Ran(finished.code, output, errors, finished.code is None, finished.truncated, sandbox)

    shell.__doc__ = "Run a shell command in the root folder. Each call starts afresh, and ends all that it started. "
    if not sandbox:
        shell.__doc__ += "There is no sandbox: it can do all that the hub's user can."
    else:
        shell.__doc__ += f"Secrets{'' if git else ' and .git'} are covered, so they seem empty or unreadable."
    return [offer(Permission.DANGEROUS, open_world=bool(network or not sandbox), timeout=seconds + 30)(shell)]
