"""`sources: auto`: finds the servers that are known to meet a need, by their tools and whatever they are called."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import jmespath
import yaml
from pydantic import BaseModel, ConfigDict, Field, field_validator

from requisite_hub._runtime import plugins
from requisite_hub._runtime.codec import Json, decode, to_text
from requisite_hub._runtime.redaction import log
from requisite_hub.config.capabilities import AUTO, CapabilitySettings, SourceSettings, Templates
from requisite_hub.config.section import Names
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile
from requisite_hub.core.results import ERROR_KEY, Result
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import describe, did_you_mean
from requisite_hub.namespace.defaults import with_defaults
from requisite_hub.namespace.extraction import replaced
from requisite_hub.namespace.listing import ServerEntries
from requisite_hub.namespace.mapping import Mapping
from requisite_hub.namespace.mapping_check import schema_faults
from requisite_hub.namespace.sources import MissingSource, ServerSource, Source

_MARKS_NEEDED = 2


class KnownSource(BaseModel):
    """One server's way to meet a need."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    tool: Names
    """The server's own name for it, and earlier ones."""
    package: str | None = None
    builtin: str | None = None
    says: re.Pattern[str] | None = None
    """Where others use the same name: words in the tool's description that tell this server."""
    marks: Names = Field(default_factory=list)
    """Or the names of its arguments and of the server's other tools, of which two must be there."""
    beside: Names = Field(default_factory=list)
    """The server's other tools, by which it is still known if this one is renamed."""
    args: Templates = Field(default_factory=dict)
    error: re.Pattern[str] | None = None
    """Text by which it reports a failure without marking it as one."""
    outage: re.Pattern[str] | None = None
    """The same, for a failure that the next source should get the call after."""
    empty: re.Pattern[str] | None = None
    """Text by which it says that it found nothing."""
    blocks: bool = False
    """Each text block is one JSON record."""
    each: re.Pattern[str] | None = None
    """Each match in the text is one record, of the named groups."""
    result: str | None = None
    """JMESPath over `answer`, `text` and `arguments` that gives the common shape."""

    @field_validator("each", mode="before")
    @classmethod
    def _over_lines(cls, pattern: str) -> str:
        return f"(?ms){pattern}"

    @field_validator("result")
    @classmethod
    def _compiles(cls, expression: str) -> str:
        jmespath.compile(expression)
        return expression

    def tool_in(self, listing: ServerEntries) -> str | None:
        """Return the server's tool that this is about, or None if it is another server."""
        tools = listing.tools or {}
        name = next((name for name in self.tool if name in tools), None)
        if name is None or listing.settings.builtin != self.builtin:
            return None
        if not (self.says or self.marks) or (self.says and self.says.search(tools[name].get("description") or "")):
            return name
        present = {*tools, *listing.held_back, *(tools[name]["inputSchema"].get("properties") or ())}
        enough = min(_MARKS_NEEDED, len(self.marks)) or 1
        return name if len(present.intersection(self.marks)) >= enough else None

    def is_missing_from(self, listing: ServerEntries) -> bool:
        """Say whether this is that server, and it no longer has the tool by any name that is known."""
        tools = listing.tools or {}
        present = {*tools, *listing.held_back}
        if self.builtin or listing.settings.builtin or not present.isdisjoint(self.tool):
            return False
        if self.says and any(self.says.search(tool.get("description") or "") for tool in tools.values()):
            return True
        return len(present.intersection(self.beside)) >= (min(_MARKS_NEEDED, len(self.beside)) or 1)


class KnownCapability:
    def __init__(self, data: Json) -> None:
        self.settings = CapabilitySettings.model_validate(
            {key: data[key] for key in ("description", "input", "output")}
        )
        self.keep_text = bool(data.get("keep_text"))
        self.read_only = bool(data.get("read_only", True))
        self.sources: list[KnownSource] = []

    @functools.cached_property
    def shape(self) -> Checker:
        return Checker(self.settings.output or {})


@functools.cache
def known_capabilities() -> dict[str, KnownCapability]:
    """Return the hub's own mappings, and those that packages register under `requisite_hub.mappings`."""
    known: dict[str, KnownCapability] = {}
    _add(known, Path(__file__).with_name("known.yaml"))
    for name, point in plugins.registered("mappings").items():
        try:
            _add(known, point.load())
        except Exception as error:  # A package's slip must not cost the others.
            log.warning("The mappings of '%s' are left out: %s", name, describe(error))
    return known


def _add(known: dict[str, KnownCapability], data: Any) -> None:
    if not isinstance(data, dict):
        data = yaml.load(data.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    for name, entry in data.items():
        sources = [KnownSource.model_validate(source) for source in entry.get("sources", ())]
        if name not in known:
            known[name] = KnownCapability(entry)
        known[name].sources += sources


def with_known_schema(name: str, settings: CapabilitySettings) -> CapabilitySettings:
    """Fill in what the config leaves out. No output schema is published, as an answer may keep its server's shape."""
    if (known := known_capabilities().get(name)) is None:
        return settings
    return settings.model_copy(
        update={
            "description": settings.description or known.settings.description,
            "input": _within(known.settings.input or {}, settings.input) if settings.input else known.settings.input,
        }
    )


def _within(known: Json, declared: Json) -> Json:
    """Keep each known argument's limits, or `input: {url: string}` would let `fetch` read files."""
    limits = {
        name: {key: value for key, value in schema.items() if key != "default"}
        for name, schema in (known.get("properties") or {}).items()
    }
    properties = {
        name: {**limits.get(name, {}), **schema} if isinstance(schema, dict) else limits.get(name, schema)
        for name, schema in (declared.get("properties") or {}).items()
    }
    return {**declared, "properties": properties}


def known_sources(
    name: str, listings: Collection[ServerEntries], builtin: Callable[[str], ServerEntries | None]
) -> Iterator[Source]:
    """Yield the servers' sources in config order, and then the built-in with its default options."""
    if (capability := known_capabilities().get(name)) is None:
        names = known_capabilities()
        hint = did_you_mean(name, names) or f" It knows {', '.join(names)}. For others, name the tools."
        yield MissingSource(AUTO, f"the hub knows no servers for '{name}'.{hint}")
        return
    configured = {listing.settings.builtin for listing in listings}
    defaults = (
        builtin(known.builtin) for known in capability.sources if known.builtin and known.builtin not in configured
    )
    found = False
    for listing in (*listings, *filter(None, defaults)):
        for known in capability.sources:
            if tool := known.tool_in(listing):
                found = True
                yield _source(capability, known, listing.own_source(tool))
                break
            if known.builtin and known.builtin == listing.settings.builtin and listing.tools is None:
                found = True
                yield listing.own_source(known.tool[0])  # It says why it is down.
        else:
            if lost := next((known for known in capability.sources if known.is_missing_from(listing)), None):
                found = True
                yield _passed_over(
                    listing.own_source(lost.tool[0]),
                    f"its server looks like {lost.package or 'one that the hub knows'}, but has no tool of that name",
                )
    if not found:
        yield MissingSource(AUTO, f"no configured server is known to serve it. {_add_one(capability)}")


def _source(capability: KnownCapability, known: KnownSource, source: ServerSource) -> Source:
    assert source.definition is not None and capability.settings.input is not None
    schema = capability.settings.input
    # Most calls carry the defaults, so the source must take those very values.
    defaults = {f"{{{name}}}": value for name, value in with_defaults({}, schema, schema).items()}
    usual = {name: defaults.get(str(template), template) for name, template in known.args.items()}
    if fault := next(schema_faults(SourceSettings(tool=source.label, args=usual), schema, source.definition), None):
        its = "its schema, as its overrides leave it," if source.override else "its schema"
        reason = f"{its} is not the one that the hub knows from {known.package or known.builtin}: {fault.what}"
        return _passed_over(source, reason)
    source.mapping = Mapping(known.args)
    if known.result:
        source.reader = _Reader(capability, known)
    settings = source.server.settings
    if capability.read_only and not Patterns([*settings.mutating, *settings.dangerous]).match(
        source.tool, *source.names
    ):
        source.definition = {**source.definition, "annotations": {"readOnlyHint": True}}
    return source


def _passed_over(source: ServerSource, reason: str) -> MissingSource:
    missing = MissingSource(source.label, reason)
    missing.names = source.names
    return missing


def _add_one(capability: KnownCapability) -> str:
    packages = dict.fromkeys(known.package for known in capability.sources if known.package)
    return f"Add one of these: {', '.join(packages)}."


def why_unserved(name: str, listings: Iterable[ServerEntries], profile: Profile) -> str:
    sources = known_sources(name, list(listings), lambda _: None)
    reasons = [
        source.reason if source.label == AUTO else f"{source.label}: {source.reason}."
        for source in sources
        if isinstance(source, MissingSource) and not profile.deny.match(*source.names)
    ]
    return f"Nothing supplies '{name}': {' '.join(reasons) or _add_one(known_capabilities()[name])}"


class _Reader:
    """Gives a known server's answer the capability's common shape. One that does not fit is passed on as it came."""

    def __init__(self, capability: KnownCapability, known: KnownSource) -> None:
        self._capability = capability
        self._known = known
        self._expression = jmespath.compile(known.result or "answer")

    def apply(self, result: Result, arguments: Json) -> Result:
        known = self._known
        if not result.is_complete:
            return result
        text = result.text
        is_empty = bool(known.empty and known.empty.search(text))
        if known.outage and known.outage.search(text):
            return replaced(result, Result.error(text)).note(ERROR_KEY, {"kind": "no_answer"})
        if known.error and known.error.search(text):
            return replaced(result, Result.error(text))
        if result.is_error and not is_empty:
            return result
        try:
            answer = [] if is_empty else self._answer(result, text)
            value = self._expression.search({"answer": answer, "text": text, "arguments": arguments})
        except ValueError:
            return result
        if self._capability.shape.faults(value):
            return result
        shaped = replaced(result, Result.of_text(text if self._capability.keep_text else to_text(value), value))
        shaped.fields.pop("isError", None)
        return shaped

    def _answer(self, result: Result, text: str) -> Any:
        if self._known.each:
            return [found.groupdict() for found in self._known.each.finditer(text)] or None
        if self._known.blocks:
            return [decode(block.get("text", "")) for block in result.content]
        try:
            return decode(text)
        except ValueError:
            return result.structured
