"""The one tool definition that stands for several sources."""

from collections.abc import Iterable, Sequence

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import CapabilitySettings
from requisite_hub.namespace.sources import Source

_NO_ARGUMENTS_KNOWN = {"type": "object"}


def worst_annotations(definitions: Iterable[Json]) -> Json:
    """A hint is kept where the sources bear it out. One that is left out means the worst, as the protocol has it."""
    all_hints = [definition.get("annotations") or {} for definition in definitions]
    writers = [hints for hints in all_hints if hints.get("readOnlyHint") is not True]
    worst: Json = {"readOnlyHint": bool(all_hints) and not writers}
    for key, bad, among in (
        ("destructiveHint", True, writers),
        ("idempotentHint", False, writers),
        ("openWorldHint", True, all_hints),
    ):
        values = {hints.get(key) for hints in among}
        if bad in values:
            worst[key] = bad
        elif values == {not bad}:
            worst[key] = not bad
    return worst


def merged(name: str, sources: Sequence[Source], settings: CapabilitySettings, *, family: bool) -> Json | None:
    """`sources` are in listed order. None if nothing says yet what the tool takes."""
    known = [(source, source.definition) for source in sources if source.definition]
    if not known and (family or settings.input is None):
        return None
    definition: Json = {"inputSchema": _NO_ARGUMENTS_KNOWN}
    if known:
        first, first_definition = known[0]
        definition = {**first_definition, "inputSchema": first.input_schema()}
    definition["name"] = name
    if len(known) != 1:
        definition["annotations"] = worst_annotations(known_definition for _, known_definition in known)
        definition.pop("execution", None)
    # A source that is yet to be seen may not share the schema, and a client checks every result against it.
    outputs = [None if source.reader else (source.definition or {}).get("outputSchema") for source in sources]
    if any(output is None or output != outputs[0] for output in outputs):
        definition.pop("outputSchema", None)
    if not family:
        definition.pop("title", None)
        declared = {"description": settings.description, "inputSchema": settings.input, "outputSchema": settings.output}
        definition |= {key: value for key, value in declared.items() if value is not None}
    return definition
