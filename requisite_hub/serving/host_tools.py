"""Adapts the list of tools to the way in which a host's own search finds them."""

import re
from collections.abc import Sequence

from requisite_hub._runtime.codec import Json
from requisite_hub.namespace.entry import Entry
from requisite_hub.policy.views import View

_ALWAYS_LOAD = "anthropic/alwaysLoad"
_RESULT_SIZE = "anthropic/maxResultSizeChars"
_STAND_INS = frozenset({"hub_search", "hub_read", "hub_call", "hub_code"})
"""The hub's tools that take the place of the list. A host that deferred them would hide all the others."""


def kind_of(client: str) -> str:
    """Returns the same word for all clients that get the same list. `client` is the name in `clientInfo`."""
    return "codex" if client.lower().startswith("codex") else ""


def for_host(definitions: Sequence[Json], view: View, client: str) -> Sequence[Json]:
    """Returns the definitions as this client should see them. Those that need no change are not copied."""
    adapted = []
    for definition in definitions:
        entry = view.entries.get(definition["name"])
        if definition["name"] in _STAND_INS:
            definition = _with_meta(definition, _stand_in_meta(definition["name"], view))
        elif entry and entry.always_loaded:
            definition = _with_meta(definition, {_ALWAYS_LOAD: True})
        if entry and kind_of(client) == "codex":
            definition = _named_in_words(definition, entry)
        adapted.append(definition)
    return adapted


def _with_meta(definition: Json, added: Json) -> Json:
    return {**definition, "_meta": {**_meta_of(definition), **added}}


def _meta_of(definition: Json) -> Json:
    meta = definition.get("_meta")
    return meta if isinstance(meta, dict) else {}


def _stand_in_meta(name: str, view: View) -> Json:
    meta: Json = {_ALWAYS_LOAD: True}
    sizes = [_meta_of(definition).get(_RESULT_SIZE) for definition in view.definitions]
    stated = [size for size in sizes if isinstance(size, int)]
    if stated and name != "hub_search":
        meta[_RESULT_SIZE] = max(stated)  # It carries their results, which the host would otherwise put in a file.
    return meta


def _named_in_words(definition: Json, entry: Entry) -> Json:
    """Codex searches by word. It used to find a server's name in the namespace, which is now the hub's."""
    words = re.findall(r"[^\W_]+", f"{entry.capability} {entry.name}")
    title = " ".join(dict.fromkeys(words))
    description = definition.get("description")
    return {**definition, "description": f"{title}: {description}" if description else title}
