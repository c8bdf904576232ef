"""What a server offers, kept on disk so that the hub can list it before the server has started."""

import contextlib
import weakref
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import SecretSearch
from requisite_hub.upstream import shapes


@dataclass(frozen=True, eq=False)
class Catalog:
    """Catalogs are compared by identity. `Catalogs` sees to it that equal ones are one object."""

    lists: dict[str, list[Json]]
    instructions: str | None = None
    capabilities: Json = field(default_factory=dict)
    version: str | None = None
    hubs: list[str] = field(default_factory=list)
    """The hubs that the server is, or reaches."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """For each kind of list, a sentence about each item that could not be used."""

    @property
    def tools(self) -> list[Json]:
        return self.lists.get("tools", [])


class Catalogs:
    """One server's catalogs in memory. Callers who are offered the same share one copy, while any of them is there."""

    def __init__(self) -> None:
        self._held: weakref.WeakSet[Catalog] = weakref.WeakSet()

    def shared(self, catalog: Catalog) -> Catalog:
        held = list(self._held)
        lists = {
            kind: next((other.lists[kind] for other in held if other.lists.get(kind) == items), items)
            for kind, items in catalog.lists.items()
        }
        catalog = replace(catalog, lists=lists)
        for other in held:
            if vars(other) == vars(catalog):
                return other
        self._held.add(catalog)
        return catalog


_searches: weakref.WeakKeyDictionary[Catalog, SecretSearch] = weakref.WeakKeyDictionary()
"""Each new caller brings secrets and saves a catalog, which is mostly the one that others have saved."""


class SavedCatalog:
    """It is only a cache, so a file that cannot be read or written counts as none."""

    def __init__(self, key: str) -> None:
        self._key = key

    def _path(self, suffix: str) -> Path:
        return files.cache_folder() / "catalogs" / f"{self._key}.{suffix}"

    def load(self) -> Catalog | None:
        try:
            catalog = msgspec.convert(decode(self._path("json").read_bytes()), Catalog)
            is_sound = not any(shapes.fault(item, kind) for kind, items in catalog.lists.items() for item in items)
        except (OSError, ValueError, KeyError, RecursionError):
            return None
        return catalog if is_sound else None

    def save(self, catalog: Catalog) -> None:
        """One that mentions a secret is not saved. Blanking that out would change the tools."""
        data = encode({**vars(catalog), "hubs": []})
        with contextlib.suppress(OSError):
            self._path("stalled").unlink(missing_ok=True)
            if _searches.setdefault(catalog, SecretSearch()).finds_any(data.decode()):
                self._path("json").unlink()
            else:
                files.write_private(self._path("json"), data)

    @property
    def has_stalled(self) -> bool:
        """Whether a hub has waited for this server's first start in vain, and it has not started since."""
        return files.stamp(self._path("stalled")) is not None

    def note_stall(self) -> None:
        self._mark("stalled")

    @property
    def chokes_on_discovery(self) -> bool:
        """Whether the server has been seen to ignore the new era's greeting, or to die of it."""
        return files.stamp(self._path("old-only")) is not None

    def note_choking(self) -> None:
        self._mark("old-only")

    def _mark(self, suffix: str) -> None:
        with contextlib.suppress(OSError):
            files.private_file(self._path(suffix))
