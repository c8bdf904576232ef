"""A host's files as they will be, and additions to them that `uninstall` can take back."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.receipts import Receipt
from requisite_hub.cli.installing.rules.model import Rule, RuleList
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.section import Where, as_list

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\r?\n(.*?)^---", re.DOTALL | re.MULTILINE)
_LARGEST_SCRIPT = 1_000_000


class RuleFiles:
    def __init__(self, changes: FileChanges, receipt: Receipt, hub: str, folders: Sequence[Path] = ()) -> None:
        """`hub` is the name of the hub's entry in the host, and `folders` are the projects that the host works in."""
        self.folders = folders
        self._changes = changes
        self._receipt = receipt
        self.hub = hub

    def document(self, path: Path) -> ConfigDocument:
        """Returns the file's data, which is None if there is no such file."""
        return self._changes.document(path)

    def front_matter(self, path: Path) -> tuple[int, str]:
        """Returns where the settings at the top of a Markdown file start, and their text."""
        found = _FRONT_MATTER.match(re.sub(r"\r(?!\n)", "\n", self._changes.text(path, any_encoding=True)))
        return (found.start(1), found[1]) if found else (0, "")

    def source(self, path: Path) -> str:
        """Returns the text of a script that is only searched for names."""
        try:
            is_script = path.is_file() and path.stat().st_size < _LARGEST_SCRIPT
            return path.read_text("utf-8", "replace") if is_script else ""
        except (OSError, ValueError):
            return ""

    def append(self, path: Path, where: Where, rule: str) -> None:
        """Adds a rule to a list."""
        listed = as_list(self.document(path).get(*where))
        if rule not in listed:
            self._changes.put(path, (*where, len(listed)), rule)
            self._receipt.rules.append((str(path), [*map(str, where)], rule))

    def set_key(self, path: Path, where: Where, value: Any) -> None:
        """Adds a rule to a table."""
        if self.document(path).get(*where) is None:
            self._changes.put(path, where, value)
            self._receipt.keys.append((str(path), [*map(str, where)]))

    def insert(self, path: Path, position: int | None, added: str) -> None:
        """Adds text at a position, or at the end."""
        text = self._changes.text(path)
        position = len(text) if position is None else position
        if "\r\n" in text:
            added = added.replace("\n", "\r\n")
        self._changes.write(path, text[:position] + added + text[position:])
        self._receipt.texts.append((str(path), added))

    def naming(self, path: Path, title: str, text: str, form: Callable[[str], str], folder: Path | None) -> RuleList:
        """Returns a rule for text that the hub cannot follow. `form` gives the expression for a server's name."""

        def matches(server: str, tool: str) -> bool:
            return server != self.hub and re.search(form(server), text) is not None

        return RuleList(path, f"names in {title}", [Rule("hook", title, matches)], folder)


def markdown_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """Returns the Markdown files in these subfolders, at any depth. Of a skill, only its `SKILL.md` has settings."""
    found: list[Path] = []
    for name in names:
        file = "SKILL.md" if name == "skills" else "*.md"
        for pattern in (f"*/**/{file}", f"*/*/{file}", f"**/{file}"):  # Only a single star goes through a link.
            found += sorted((folder / name).glob(pattern))
    return list({path.resolve(): path for path in found if path.is_file()}.values())
