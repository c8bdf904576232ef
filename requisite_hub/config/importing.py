"""`import`: other hosts' servers, read in place and merged under the config's own."""

import itertools
import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.host_entries import HostEntry, HostReader, identity, narrowed
from requisite_hub.config.host_formats import place_of_servers
from requisite_hub.config.hosts import HOSTS, KnownHost
from requisite_hub.config.section import as_list
from requisite_hub.config.servers import WAYS_IN, in_our_words
from requisite_hub.errors import ConfigError, did_you_mean


class Servers:
    """Servers from several places. Those with one definition and the same credentials become one."""

    def __init__(self, variables: Mapping[str, str], settings: dict[str, Json] | None = None) -> None:
        self._variables, self.settings = variables, settings or {}
        self._identities = {name: identity(found, variables) for name, found in self.settings.items()}

    def twin(self, settings: Json) -> str | None:
        wanted = identity(settings, self._variables)
        return next((name for name, known in self._identities.items() if wanted and known == wanted), None)

    def add(self, entry: HostEntry) -> str:
        """The name that it goes by here."""
        if name := self.twin(entry.settings):
            kept = self.settings[name]
            kept |= narrowed(kept, entry.settings)
            if not entry.settings.get("disabled"):
                kept.pop("disabled", None)
            return name
        name = free_name(entry, self.settings)
        self.settings[name], self._identities[name] = dict(entry.settings), identity(entry.settings, self._variables)
        return name


def free_name(entry: HostEntry, taken: Container[str]) -> str:
    """Returns the entry's own name, or if that is taken, one that says where it is from."""
    numbered = (f"{entry.name}-{entry.origin}{number}" for number in itertools.count(2))
    names = itertools.chain([entry.name, f"{entry.name}-{entry.origin}"], numbered)
    return next(name for name in names if name not in taken)


def read_source(reader: HostReader, source: str, folder: Path) -> list[HostEntry]:
    """`source` is a host's name or a file's path."""
    if source in HOSTS:
        return reader.host(HOSTS[source])
    path = Path(os.path.normpath(folder / Path(source).expanduser()))
    if not path.exists() and source.replace("-", "").replace("_", "").isalpha():
        hint = did_you_mean(source, HOSTS) or f" Name a file or one of: {', '.join(HOSTS)}."
        raise ConfigError(f"there is no host '{source}'.{hint}")
    return reader.file(path)


def overlaid(imported: Json, own: Json) -> Json:
    """The config's keys win. Its `env` and `headers` merge by name, and its `deny` adds to the imported one."""
    own = {key: value for key, value in in_our_words(own).items() if value is not None or key == "allow"}
    if own.keys() & WAYS_IN and not own.keys() & imported.keys() & set(WAYS_IN):
        imported = {key: value for key, value in imported.items() if key in ("allow", "deny", "dangerous")}
    merged = imported | own | narrowed(own, {"deny": imported.get("deny")})
    for key in ("env", "headers"):
        if isinstance(own.get(key), dict):
            merged[key] = imported.get(key, {}) | own[key]
    return merged


def as_hubs_own(document: ConfigDocument, host: KnownHost) -> tuple[ConfigDocument, tuple[Path, ...], tuple[str, ...]]:
    """Returns a host's file that is given as the config, with its servers read as `import` reads them.

    With it come the other files that were read, and what was passed over.
    """
    reader = HostReader(document.path.parent)
    reader.files[document.path] = document
    entries = reader.file(document.path)
    where = place_of_servers(document, host)
    data = {}
    if isinstance(document.data, dict) and not host.general_file and where != ():
        data = {key: value for key, value in document.data.items() if where is None or key != where[0]}
    data["mcpServers"] = {entry.name: entry.settings for entry in entries if not entry.problem}
    warnings = [f"{entry.problem} Server '{entry.name}' is left out." for entry in entries if entry.problem]
    others = tuple(path for path in reader.files if path != document.path and path.is_file())
    return replace(document, data=data), others, tuple(warnings)


def with_imports(
    document: ConfigDocument, variables: Mapping[str, str]
) -> tuple[Any, tuple[Path, ...], tuple[str, ...]]:
    """The config's data with the imported servers in it, the files read, and what was passed over."""
    key = "servers" if "servers" in document.data and "mcpServers" not in document.data else "mcpServers"
    own, sources = document.get(key) or {}, as_list(document.get("import"))
    if not isinstance(own, dict) or not all(isinstance(source, str) for source in sources):
        return document.data, (), ()  # Checking the settings says what is wrong.
    folder = document.path.parent
    reader, servers = HostReader(folder), Servers(variables)
    warnings: list[str] = []
    names: dict[str, str] = {}
    for index, source in enumerate(sources):
        try:
            entries = read_source(reader, source, folder)
        except ConfigError as error:
            warnings.append(document.complaint(("import", index), str(error)))
            continue
        if not entries:
            warnings.append(document.complaint(("import", index), f"no server was found in {source}."))
        for entry in entries:
            if entry.problem:
                warnings.append(f"{entry.problem} Server '{entry.name}' is not imported.")
            else:
                names.setdefault(entry.name, servers.add(entry))
    merged = _merged(servers, names, own.items())
    for name in own:
        if isinstance(settings := merged.get(name), dict) and not (
            settings.keys() & WAYS_IN or settings.get("disabled")
        ):
            merged[name] = settings | {"disabled": True}
            hint = did_you_mean(name, names) or " Give it a command or url, or remove it."
            warnings.append(document.complaint((key, name), f"no imported server has this name.{hint}"))
    return {**document.data, key: merged}, tuple(path for path in reader.files if path.is_file()), tuple(warnings)


def _merged(servers: Servers, names: dict[str, str], own: Iterable[tuple[str, Any]]) -> Json:
    """`names` has what each imported name became."""
    merged: Json = dict(servers.settings)
    claimed = dict(own)
    for name, settings in claimed.items():
        if not isinstance(settings := settings or {}, dict):
            merged[name] = settings
            continue
        settings = in_our_words(settings)
        twin = servers.twin(settings) if settings.keys() & WAYS_IN else names.get(name)
        base = name if name in servers.settings else twin
        merged[name] = overlaid(servers.settings[base], settings) if base else settings
        if base and base not in claimed:
            merged.pop(base, None)
    return merged
