"""Reads an OpenAPI document, with the files that it refers to."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urldefrag, urljoin

import yaml

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, decode
from requisite_hub.core.schemas import at_pointer
from requisite_hub.errors import HubError, Unavailable

MOST_FILES = 5000
_LONGEST_CHAIN = 50
_CORE_SCHEMA = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}


class Unservable(Exception):
    """One operation cannot be made a tool."""


class _Yaml12(yaml.CSafeLoader):
    """OpenAPI is YAML 1.2, in which `no`, `12:30` and dates are text. The config's parser is too slow for megabytes."""

    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML's own way to set them
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$")) for tag, pattern in _CORE_SCHEMA.items()]
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


class ApiDocument:
    """The parsed files by address. Every `$ref` in them has been made absolute."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._files: dict[str, Any] = {}

    @property
    def root(self) -> Json:
        root: Json = self._files[self.address]
        return root

    async def load(self, data: bytes, read: Callable[[str], Awaitable[bytes]]) -> None:
        """`data` is the main file. Another that cannot be read costs only the operations that refer to it."""
        try:
            wanted = await portal.in_thread(self._add, self.address, data)
        except ValueError as error:
            raise Unavailable(f"its OpenAPI document is neither JSON nor YAML: {error}") from error
        self._check_version()
        while wanted := wanted - self._files.keys():
            address = wanted.pop()
            try:
                if len(self._files) >= MOST_FILES:
                    raise ValueError(f"the document has over {MOST_FILES} files")
                wanted |= await portal.in_thread(self._add, address, await read(address))
            except (HubError, ValueError) as error:
                self._files[address] = Unservable(f"it refers to {address.rpartition('/')[2]}, and {error}")

    def _check_version(self) -> None:
        root = self.root if isinstance(self.root, dict) else {}
        if "swagger" in root:
            raise Unavailable("its document is Swagger 2. Convert it to OpenAPI 3, as swagger2openapi does.")
        if not str(root.get("openapi")).startswith("3"):
            raise Unavailable(
                "its `openapi` names no OpenAPI 3 document. Give the JSON or YAML, not the page about it."
            )

    def _add(self, address: str, data: bytes) -> set[str]:
        """Returns the files that this one refers to."""
        try:
            self._files[address] = content = _parse(data)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(" ".join(str(error).split())[:300]) from error
        absolute: dict[str, str] = {}
        seen: set[int] = set()  # YAML's aliases share their parts.
        parts = [content]
        while parts:
            part = parts.pop()
            if not isinstance(part, dict | list) or id(part) in seen:
                continue
            seen.add(id(part))
            if isinstance(part, dict) and isinstance(reference := part.get("$ref"), str):
                if reference not in absolute:
                    absolute[reference] = urljoin(address, reference)
                part["$ref"] = absolute[reference]
            parts += part.values() if isinstance(part, dict) else part
        return {urldefrag(reference).url for reference in absolute.values()}

    def resolved(self, part: Any) -> Any:
        """Returns what a reference stands for, or the part itself if it is none. Keys beside a `$ref` win."""
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(part, dict) or not isinstance(part.get("$ref"), str):
                return part
            target = self._target(part["$ref"])
            beside = {key: value for key, value in part.items() if key != "$ref"}
            part = {**target, **beside} if beside and isinstance(target, dict) else target
        raise Unservable("its references go round in a circle")

    def _target(self, reference: str) -> Any:
        address, _, pointer = reference.partition("#")
        part = self._files.get(address)
        if isinstance(part, Unservable):
            raise Unservable(str(part))
        try:
            return at_pointer(part, pointer)
        except LookupError:
            raise Unservable(f"it refers to #{pointer}, which is not there") from None


def _parse(data: bytes) -> Any:
    try:
        return decode(data.decode(json.detect_encoding(data)))
    except ValueError:
        return yaml.load(data, _Yaml12)
