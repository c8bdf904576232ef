"""Files under one folder. Read-only unless `write` is set."""

import os
from pathlib import Path

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError, tool

LARGEST = 10 * 2**20


def build(setup: BuiltinSetup, *, root: str | None = None, write: bool = False) -> list[Tool]:
    folder = Confinement.for_server(setup, root)

    @tool(permission=Permission.READ_ONLY)
    def read(path: str) -> str:
        """Read a text file.

        Args:
            path: The file, from the root folder.
        """
        file = folder.resolve(path)
        if not file.is_file():
            raise ToolError(f"There is no file '{path}'. List its folder to see what is there.")
        if file.stat().st_size > LARGEST:
            raise ToolError(f"'{path}' is larger than {LARGEST // 2**20} MB.")
        return file.read_text("utf-8-sig")

    @tool(name="list", permission=Permission.READ_ONLY)
    def list_folder(path: str = ".") -> str:
        """List a folder. The names of folders end in a slash."""
        shown = (item for item in folder.resolve(path).iterdir() if folder.allows(Path(os.path.realpath(item))))
        return "\n".join(sorted(item.name + "/" * item.is_dir() for item in shown))

    @tool(name="write", permission=Permission.DANGEROUS)
    def write_file(path: str, text: str) -> str:
        """Write a text file, replacing any that is there."""
        folder.resolve(path).write_text(text, "utf-8")
        return f"Wrote {path}."

    return [read, list_folder, *([write_file] if write else [])]
