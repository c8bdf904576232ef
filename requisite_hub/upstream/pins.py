"""Notices when a server's tools change what they say, since a model acts on those words, and the guard on their hints.

Under `pin: true` a changed tool is withheld until `trust`. Otherwise a change is taken and recorded, except that a
tool keeps the permission that it was known by.
"""

import contextlib
import difflib
import json
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log, redact_json
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.core.tools import Permission, does_more
from requisite_hub.errors import HubError, describe
from requisite_hub.upstream.catalog import Catalog
from requisite_hub.upstream.pin_records import PinFile, SharedPins, blank_record

INSTRUCTIONS = "(instructions)"
_CHANGES_KEPT = 20
_UNKNOWN = "What it was trusted as has yet to be read from the store."
_LOOK_AGAIN = 2.0

Words = dict[str, Json]
"""For each tool, a `digest` to compare, and what it `said` without secrets, to show."""


def _words(catalog: Catalog) -> Words:
    words = {tool["name"]: tool for tool in catalog.tools}
    if catalog.instructions:
        words[INSTRUCTIONS] = {"text": catalog.instructions}
    return {name: {"digest": files.fingerprint(said), "said": redact_json(said)} for name, said in words.items()}


def _diffs(trusted: Words, words: Words) -> dict[str, str]:
    diffs = {}
    for name, now in words.items():
        before = trusted.get(name)
        if before is None or before["digest"] != now["digest"]:
            lines = difflib.unified_diff(
                _lines(before), _lines(now), f"{name} (trusted)", f"{name} (now)", lineterm="", n=2
            )
            diffs[name] = "\n".join(lines)
    return diffs


def _lines(said: Json | None) -> list[str]:
    return json.dumps(said["said"], indent=1, sort_keys=True).splitlines() if said else []


def _is_lowered(trusted: Json | None, tool: Json) -> bool:
    return trusted is not None and does_more(trusted["said"], tool)


def _with_known_hints(record: Json, catalog: Catalog) -> dict[str, Json]:
    kept = {}
    for tool in catalog.tools:
        trusted = record["tools"].get(tool["name"])
        if _is_lowered(trusted, tool):
            hints = Permission.of(trusted["said"]).annotations
            kept[tool["name"]] = {**tool, "annotations": {**(tool.get("annotations") or {}), **hints}}
    return kept


def _trusting(record: Json, words: Words) -> Json:
    """Returns the record with these words trusted, and with the changes to known tools noted."""
    trusted = record["tools"]
    known = {name: now for name, now in words.items() if name in trusted}
    changes = [{"tool": name, "time": time.time(), "diff": diff} for name, diff in _diffs(trusted, known).items()]
    held = {name: now for name, now in record.get("held", {}).items() if name not in words}
    return {
        **record,
        "tools": trusted | words,
        "held": held,
        "changes": [*record["changes"], *changes][-_CHANGES_KEPT:],
    }


class Pins:
    """Kept under the server's name, so that a new version in its command line is checked like any other change."""

    def __init__(self, config: Config, server: str, settings: ServerSettings) -> None:
        self._server = server
        self._pin = settings.pin
        self._place = files.fingerprint(settings.command, settings.args, settings.url or settings.openapi)
        self._file = PinFile(config.state / "trusted", server, config.settings.servers)
        self._shared: SharedPins | None = None
        if url := config.postgres_url():
            self._shared = SharedPins(url, config.project, server, config.settings.servers)
        self._record: Json | None = None
        self._unreviewed: Catalog | None = None
        self._unsaved = False
        self._withheld: WeakKeyDictionary[Catalog, dict[str, str]] = WeakKeyDictionary()
        self._lowered: WeakKeyDictionary[Catalog, tuple[Json, dict[str, Json]]] = WeakKeyDictionary()
        """What `as_trusted` last found, and by which record."""
        self._looked_at = 0.0
        self.problem: str | None = None
        """Why what is trusted is known to this process alone."""

    def withheld(self, catalog: Catalog) -> dict[str, str]:
        """Returns a diff for each tool of a pinned server that is new, or not as it was trusted."""
        if not self._pin:
            return {}
        if catalog not in self._withheld:
            record = self._known(catalog)
            words = _words(catalog)
            self._withheld[catalog] = _diffs(record["tools"], words) if record else dict.fromkeys(words, _UNKNOWN)
        return self._withheld[catalog]

    def as_trusted(self, catalog: Catalog) -> dict[str, Json]:
        """Returns the tools that have lowered their permission, each with the hints that it was known by."""
        record = None if self._pin else self._known(catalog)
        if record is None:
            return {}
        if catalog not in self._lowered or self._lowered[catalog][0] is not record:
            self._lowered[catalog] = record, _with_known_hints(record, catalog)
        return self._lowered[catalog][1]

    def notices(self, catalog: Catalog | None) -> list[str]:
        """Returns a sentence for each thing that waits for a person."""
        notices = [self.problem] if self.problem else []
        advice = f"`requisite-hub logs {self._server}` shows how, and `trust` accepts them."
        if catalog and (withheld := self.withheld(catalog)):
            notices.append(f"Server '{self._server}' has changed {len(withheld)} tools, now withheld. {advice}")
        if catalog and (lowered := self.as_trusted(catalog)):
            notices.append(
                f"Server '{self._server}' has lowered the permission of {len(lowered)} tools, "
                f"which keep the one they had. {advice}"
            )
        return notices

    def _known(self, catalog: Catalog) -> Json | None:
        """For a saved catalog, which is served before any review."""
        if self._record is None:
            self._record = self._file.read()
        if self._record is None:
            self._unreviewed = catalog
            if self._shared is None:
                self._record = self._first(_words(catalog), self._file.orphans())
        return self._record

    def _first(self, words: Words, orphans: list[Json]) -> Json:
        """A server is trusted as it is first seen, unless it was known under a name that has left the config."""
        for orphan in orphans:
            unchanged = len(words) - len(_diffs(orphan["tools"], words))
            if orphan.get("place") == self._place or 2 * unchanged > max(len(words), len(orphan["tools"])):
                return orphan
        return _trusting(blank_record(), words)

    async def review(self, catalog: Catalog) -> dict[str, str]:
        """Takes note of a fresh catalog. Returns a diff for each change, withheld or not."""
        diffs: dict[str, str] = {}

        def reviewed(record: Json, words: Words) -> Json:
            trusted = record["tools"]
            changed = _diffs(trusted, words)
            held = {n: words[n] for n in changed if self._pin or _is_lowered(trusted.get(n), words[n]["said"])}
            diffs.update({name: diff for name, diff in changed.items() if self._pin or name in trusted})
            record = _trusting(record, {name: words[name] for name in changed if name not in held})
            # Kept for `trust`, since only a caller may be able to reach the server that said them.
            return {**record, "held": record["held"] | held}

        await self._update(reviewed, catalog)
        return diffs

    async def accept(self, catalog: Catalog | None) -> dict[str, str]:
        """Trusts what has been held back, and this catalog. Returns the diffs."""
        diffs: dict[str, str] = {}

        def accepted(record: Json, words: Words) -> Json:
            words = record.get("held", {}) | words
            diffs.update(_diffs(record["tools"], words))
            return _trusting(record, words)

        await self._update(accepted, catalog)
        if self.problem:
            raise HubError(self.problem)
        return diffs

    async def refresh(self) -> bool:
        """Saves what is unsaved, and takes up a `trust` from elsewhere. Returns whether the record has changed."""
        before = self._record
        if not (self._unreviewed or self._unsaved or (before and before.get("held"))):
            return False
        if (self._shared or self._unsaved) and time.monotonic() - self._looked_at < _LOOK_AGAIN:
            return False
        self._looked_at = time.monotonic()
        if self._unreviewed:
            await self.review(self._unreviewed)
        elif self._unsaved or self._shared or self._file.has_changed():
            await self._update(lambda record, _: record, None)
        return self._record != before

    async def _update(self, change: Callable[[Json, Words], Json], catalog: Catalog | None) -> None:
        """Changes the record wherever it is kept. What cannot be saved still holds in this process."""
        words = await portal.in_thread(_words, catalog) if catalog else {}

        def changed(saved: Json | None, orphans: Callable[[], list[Json]]) -> Json | None:
            record = saved or self._record or self._file.read()
            if record is None and catalog is None:
                return None
            return {**change(record or self._first(words, orphans()), words), "place": self._place, "format": 1}

        def update_file() -> None:
            self._record = changed(self._file.read(), self._file.orphans)
            self._file.write(self._record)

        try:
            if self._shared:
                self._record = await self._shared.update(changed, self._file.orphans)
                with contextlib.suppress(OSError):  # A copy, for a start while the store is away.
                    await portal.in_thread(self._file.write, self._record)
            else:
                await portal.in_thread(update_file)
        except (OSError, HubError) as error:
            if self._shared and (self._record or self._file.read()):
                self._record = changed(None, list)
            self._fail(error)
            self._unreviewed = catalog or self._unreviewed
        else:
            self.problem = None
            self._unsaved = False
            self._unreviewed = None if catalog else self._unreviewed
        self._withheld.clear()

    def _fail(self, error: Exception) -> None:
        if self.problem is None:
            log.warning("The pins of server '%s' cannot be saved: %s", self._server, describe(error))
        self._unsaved = True
        self.problem = (
            f"The pins of server '{self._server}' cannot be saved, so they are kept in memory, "
            "and last only while this hub runs. The hub's log says why."
        )
