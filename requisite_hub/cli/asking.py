"""Questions that a run puts to the person at the terminal."""

import select
import sys
import threading
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import plain

if TYPE_CHECKING:
    from requisite_hub.core.context import Approval, Verdict

_terminal = threading.Lock()
"""Calls that run side by side share one."""


async def _line(question: str) -> str:
    """A run that is cancelled stops reading, or it would take the next prompt for its answer."""
    from requisite_hub._runtime import portal

    abandoned = threading.Event()

    def read() -> str:
        with _terminal:
            if not abandoned.is_set():
                click.echo(plain(question), nl=False, err=True)
            while not abandoned.is_set():
                if sys.platform == "win32" or (select.select([sys.stdin], [], [], 0.05)[0] and not abandoned.is_set()):
                    return str(sys.stdin.readline().strip())
        return ""

    try:
        return await portal.in_thread(read)
    finally:
        abandoned.set()


async def approve(approval: "Approval") -> "Verdict | None":
    """With nobody at the terminal, a plain run's call is denied and a durable run keeps waiting."""
    if not sys.stdin.isatty():
        return None
    answer = await _line(f"{approval.message}\n[y]es, [N]o, [a]lways in this run: ")
    return "run" if answer.lower() in ("a", "always") else answer.lower() in ("y", "yes")


async def fill_in(message: str, schema: dict[str, Any]) -> dict[str, Any] | None:
    """Leaving a required field empty declines."""
    from requisite_hub._runtime.codec import decode

    if not schema.get("properties"):
        return {} if (await _line(f"{message} [y/N] ")).lower() in ("y", "yes") else None
    content: dict[str, Any] = {}
    click.echo(plain(message), err=True)
    for name, field in schema["properties"].items():
        kind = field.get("type", "string")
        while answer := await _line(
            f"{field.get('title') or name} ({'/'.join(map(str, field.get('enum', [kind])))}): "
        ):
            try:
                content[name] = answer if kind == "string" else decode(answer)
                break
            except ValueError:
                click.echo('Write that as JSON, such as 3, true or ["a"].', err=True)
        if name not in content and name in schema.get("required", ()):
            return None
    return content
