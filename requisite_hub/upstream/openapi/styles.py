"""Writes a value in one of OpenAPI's parameter styles. Whatever the value holds, it stays data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from requisite_hub._runtime.codec import encode

STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
"""For each place, its styles. The first is the default."""
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
_RESERVED = ":/?@!$'()*,"
"""What `allowReserved` lets through: nothing that would end a value in a query."""
EMPTY = "it is empty, which the API would read as left out. Give it an item, or leave it out"
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Unwritable(ValueError):
    """An argument cannot be put where the operation wants it."""


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    style: str
    explode: bool
    allows_reserved: bool = False
    is_json: bool = False

    def in_path(self, value: Any) -> str:
        name = quote(self.name, safe="")
        items = self._items(value)
        if self.style == "matrix":
            if self.explode and isinstance(value, dict) and not self.is_json:
                return "".join(f";{item}" for item in items)
            return "".join(f";{name}={item}" for item in (items if self.explode else [",".join(items)]))
        if self.style == "label":
            return "." + self._joined(value, "." if self.explode else ",")
        return ",".join(items)

    def in_header(self, value: Any) -> str:
        text = self._joined(value, ",")
        if _CONTROL.search(text):
            raise Unwritable("it goes in a header, which cannot hold a line break or control character")
        return text

    def pairs(self, value: Any) -> list[str]:
        """Returns its `name=value` pairs for a query, a form or a cookie."""
        name = quote(self.name, safe="")
        if self.style == "deepObject" and not self.is_json:
            return list(self._deep_pairs(name, value))
        if not self.explode:
            return [f"{name}={self._joined(value, _DELIMITERS.get(self.style, ','))}"]
        items = self._items(value)
        if isinstance(value, dict) and not self.is_json:
            return items
        return [f"{name}={item}" for item in items]

    def _deep_pairs(self, name: str, value: Any) -> Iterator[str]:
        """The specification stops at one level. APIs that go deeper all write it as PHP and Rails read it."""
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                if inner in ([], {}):
                    raise Unwritable(f"{key}: {EMPTY}")
                yield from self._deep_pairs(f"{name}%5B{quote(str(key), safe='')}%5D", inner)
        else:
            yield f"{name}={self._text(value)}"

    def _joined(self, value: Any, delimiter: str) -> str:
        items = self._items(value)
        if isinstance(value, list) and not self.is_json and any(delimiter in item for item in items):
            raise Unwritable(f"an item holds '{unquote(delimiter)}', at which the API would split it")
        return delimiter.join(items)

    def _items(self, value: Any) -> list[str]:
        if self.is_json:
            return [self._text(encode(value).decode())]
        if isinstance(value, dict):
            joint = "=" if self.explode else _DELIMITERS.get(self.style, ",")
            return [f"{self._text(key)}{joint}{self._text(inner)}" for key, inner in value.items()]
        return [self._text(item) for item in (value if isinstance(value, list) else [value])]

    def _text(self, value: Any) -> str:
        if isinstance(value, dict | list):
            raise Unwritable(f"it is nested, which the API's {self.style} style cannot carry")
        text = as_text(value)
        if self.place == "header":
            return text
        # Some servers decode a path before they resolve its dots.
        if self.place == "path" and ".." in re.split(r"[/\\]", text):
            raise Unwritable("it goes in the path, where '..' would lead to another operation")
        return quote(text, safe=_RESERVED if self.allows_reserved and self.place == "query" else "")


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and repr(value).endswith(".0"):
        value = int(value)  # Some hosts write every number so, and an id of 7.0 is not found.
    return value if isinstance(value, str) else encode(value).decode()


def parameter_of(name: str, place: str, written: dict[str, Any], *, is_json: bool = False) -> Parameter:
    style = written["style"] if written.get("style") in STYLES[place] else STYLES[place][0]
    explode = written.get("explode", style == "form") is True
    return Parameter(name, place, style, explode, written.get("allowReserved") is True, is_json)
