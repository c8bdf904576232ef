"""Notices when a server's tools change what they say, since a model acts on those words."""

import contextlib
import difflib
import json
import time
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import redact_json
from requisite_hub.upstream.catalog import Catalog

INSTRUCTIONS = "(instructions)"
_CHANGES_KEPT = 20
_EMPTY: Json = {"tools": {}, "changes": []}


def _words(catalog: Catalog) -> dict[str, Json]:
    """As they are saved: a digest to compare, and the words without secrets to show."""
    words = {tool["name"]: tool for tool in catalog.tools}
    if catalog.instructions:
        words[INSTRUCTIONS] = {"text": catalog.instructions}
    return {name: {"digest": files.fingerprint(said), "said": redact_json(said)} for name, said in words.items()}


def _differ(before: Json | None, after: Json) -> bool:
    return before is None or before["digest"] != after["digest"]


def _diff(name: str, before: Json | None, after: Json) -> str:
    old, new = (
        [] if d is None else json.dumps(d["said"], indent=1, sort_keys=True).splitlines() for d in (before, after)
    )
    return "\n".join(difflib.unified_diff(old, new, f"{name} (trusted)", f"{name} (now)", lineterm="", n=2))


class Pins:
    """Kept under the server's name, so that a new version in its command line is checked like any other change."""

    def __init__(self, project_state: Path, server: str) -> None:
        self.path = project_state / "trusted" / f"{files.fingerprint(server)}.json"

    def _load(self) -> Json | None:
        try:
            return decode(self.path.read_bytes())  # type: ignore[no-any-return]
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            return _EMPTY  # A record that cannot be read vouches for nothing.

    def differences(self, catalog: Catalog) -> dict[str, str]:
        """A diff for each tool that is new or not as it was trusted. A server is trusted as it is first seen."""
        if (saved := self._load()) is None:
            self.trust(catalog)
            return {}
        trusted = saved["tools"]
        return {
            name: _diff(name, trusted.get(name), now)
            for name, now in _words(catalog).items()
            if _differ(trusted.get(name), now)
        }

    def hold(self, catalog: Catalog) -> None:
        """Keep changed words for `trust_held`, since only a caller may be able to reach the server that said them."""
        saved = self._load() or _EMPTY
        self._save(saved, held=saved.get("held", {}) | _words(catalog))

    def trust_held(self) -> dict[str, str]:
        """Accept what has been withheld. Returns the diffs."""
        saved = self._load() or _EMPTY
        held, trusted = saved.get("held", {}), saved["tools"]
        self._accept(held, held={})
        return {
            name: _diff(name, trusted.get(name), now) for name, now in held.items() if _differ(trusted.get(name), now)
        }

    def trust(self, catalog: Catalog) -> list[Json]:
        """Accept the catalog as it is. Returns what that changed, which is also recorded."""
        return self._accept(_words(catalog))

    def _accept(self, words: dict[str, Json], **more: Json) -> list[Json]:
        saved = self._load() or _EMPTY
        trusted = saved["tools"]
        changes = [
            {"tool": name, "time": time.time(), "diff": _diff(name, trusted[name], now)}
            for name, now in words.items()
            if _differ(trusted.get(name, now), now)
        ]
        self._save(saved, tools=trusted | words, changes=[*saved["changes"], *changes][-_CHANGES_KEPT:], **more)
        return changes

    def _save(self, saved: Json, **changed: object) -> None:
        if (record := {**saved, **changed, "format": 1}) != saved:
            with contextlib.suppress(OSError):
                files.write_private(self.path, encode(record))
