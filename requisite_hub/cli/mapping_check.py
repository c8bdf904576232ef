"""Stands in until `check` uses `capability_findings`."""

from collections.abc import Iterator

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import SourceSettings
from requisite_hub.config.section import Where
from requisite_hub.namespace import mapping_check


def mapping_faults(written: SourceSettings, capability: Json, source: Json) -> Iterator[tuple[Where, str]]:
    for fault in mapping_check.mapping_faults(written, capability, source):
        yield fault.where, f"{fault.what}. {fault.fix}"
