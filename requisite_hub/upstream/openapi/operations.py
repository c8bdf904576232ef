"""Makes a tool of each operation, and an HTTP request of each call."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urljoin, urlsplit

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.core.tools import Permission
from requisite_hub.errors import Unavailable
from requisite_hub.upstream.openapi.bodies import RequestBody, body_of
from requisite_hub.upstream.openapi.documents import ApiDocument, Unservable
from requisite_hub.upstream.openapi.schemas import json_schema
from requisite_hub.upstream.openapi.styles import EMPTY, STYLES, Parameter, Unwritable, parameter_of
from requisite_hub.wire.protocol import ENDPOINT_KEY

_PERMISSIONS = {
    **dict.fromkeys(("get", "head"), Permission.READ_ONLY),
    **dict.fromkeys(("post", "put", "patch", "options"), Permission.MUTATING),
    "delete": Permission.DANGEROUS,
}
_NOT_ARGUMENTS = frozenset(
    {"accept", "content-type", "authorization", "host", "content-length", "transfer-encoding", "connection", "cookie"}
)
"""Headers that the specification tells a client to ignore, or that would steer the request."""
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LONGEST_PATH = 8192
"""Servers refuse a longer one, and matching it could take long."""


class RestRequest(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


@dataclass(frozen=True)
class Operation:
    definition: Json
    method: str
    base_url: str
    path: str
    parameters: dict[str, Parameter]
    """By the name of the argument."""
    body: RequestBody | None
    accept: str
    other_paths: Collection[str]
    """All of the document's paths that have this method."""

    def request(self, arguments: Json) -> RestRequest:
        """Raises `Unwritable`, with a text that names the argument."""
        arguments = self._checked(arguments)
        in_path: dict[str, str] = {}
        pairs: dict[str, list[str]] = {"query": [], "cookie": []}
        headers = {"accept": self.accept}
        body = None
        for name, value in arguments.items():
            parameter = self.parameters.get(name)
            try:
                if parameter is None:
                    assert self.body is not None
                    headers["content-type"], body = self.body.written(value)
                elif parameter.place == "path":
                    in_path[parameter.name] = parameter.in_path(value)
                    if in_path[parameter.name] in ("", ".", ".."):
                        raise Unwritable("it goes in the path, so it cannot be empty or only dots")
                elif parameter.place == "header":
                    headers[parameter.name.lower()] = parameter.in_header(value)
                else:
                    pairs[parameter.place] += self._pairs(name, value)
            except (Unwritable, UnicodeEncodeError) as error:
                raise Unwritable(f"{name}: {error}") from error
        if pairs["cookie"]:
            headers["cookie"] = "; ".join(pairs["cookie"])
        return RestRequest(self.method.upper(), self._url(in_path, pairs["query"]), headers, body)

    def _pairs(self, name: str, value: Any) -> list[str]:
        parameter = self.parameters[name]
        pairs = parameter.pairs(value)
        # Without its list of ids, a DELETE may take everything.
        if not pairs and (
            _PERMISSIONS[self.method] is not Permission.READ_ONLY
            or name in self.definition["inputSchema"].get("required", ())
        ):
            raise Unwritable(EMPTY)
        if isinstance(value, dict):  # Its keys become names of their own.
            taken = {other.name for other in self.parameters.values() if other.place == parameter.place}
            taken = (taken - {parameter.name}) | _in_query(self.base_url) | _in_query(self.path)
            for key in (unquote(pair.partition("=")[0]) for pair in pairs):
                if key in taken:
                    raise Unwritable(f"its key '{key}' would stand in for another parameter")
        return pairs

    def _checked(self, arguments: Json) -> Json:
        schema = self.definition["inputSchema"]
        by_api_name = {parameter.name: name for name, parameter in self.parameters.items()}
        given = {}
        for key, value in arguments.items():
            name = key if key in schema["properties"] else by_api_name.get(key)
            if value is None:
                continue
            if name is None or name in given:
                raise Unwritable(f"{key}: there is no such argument")
            given[name] = value
        if missing := [name for name in schema.get("required", ()) if name not in given]:
            raise Unwritable(f"{', '.join(missing)}: this is required")
        return given

    @cached_property
    def _narrower_paths(self) -> list[tuple[str, re.Pattern[str]]]:
        """The paths that its arguments could spell, as the id `all` makes /orders/all of /orders/{id}."""
        own = _shape(self.path)
        covered = _pattern(own, ".+")
        shapes = {other: _shape(other) for other in self.other_paths}
        return [
            (other, _pattern(shape, "[^/]+"))
            for other, shape in shapes.items()
            if shape != own and covered.fullmatch(shape)
        ]

    def _url(self, in_path: dict[str, str], pairs: list[str]) -> str:
        base, _, base_query = self.base_url.partition("?")
        pieces = _PLACEHOLDER.split(self.path)  # Text and names take turns.
        filled = "".join(
            in_path[piece] if number % 2 else quote(piece, safe="/%:@!$&'()*+,;=?")
            for number, piece in enumerate(pieces)
        )
        path, _, path_query = filled.partition("?")
        for other, pattern in self._narrower_paths:
            # Many servers decode a path before they route it.
            if len(path) <= _LONGEST_PATH and pattern.fullmatch(unquote(path)):
                raise Unwritable(f"{', '.join(in_path)}: the API would take this for {self.method.upper()} {other}")
        query = "&".join(filter(None, [base_query, path_query, *pairs]))
        return base.rstrip("/") + path + (f"?{query}" if query else "")


class RestApi:
    """The operations of one document."""

    def __init__(self, document: ApiDocument, base_url: str | None, fixed_headers: Collection[str]) -> None:
        """`fixed_headers` are those that the config sets, which are then no arguments."""
        self.operations: dict[str, Operation] = {}
        self.left_out: list[str] = []
        self._document = document
        self._paths: dict[str, list[str]] = {method: [] for method in _PERMISSIONS}
        self._fixed_headers = _NOT_ARGUMENTS.union(fixed_headers)
        self._has_headers = bool(fixed_headers)
        self._stated_url = self._server_of(document.root)
        self._given_url = base_url
        self.base_url = base_url or self._stated_url or urljoin(document.address, "/")
        if not self.base_url.startswith(("http://", "https://")):
            raise Unavailable("its OpenAPI document does not say where the API is. Give the server a base_url.")
        # A document at an address is somebody else's to change, so it cannot send the headers elsewhere.
        is_elsewhere = not document.address.startswith("file:") and origin(self.base_url) != origin(document.address)
        if base_url is None and self._has_headers and is_elsewhere:
            raise Unavailable(
                f"its OpenAPI document says that the API is at {self.base_url}. "
                "If its headers are meant for that address, make it the base_url."
            )
        paths = document.root.get("paths")
        for path, item in paths.items() if isinstance(paths, dict) else ():
            if not path.startswith("x-"):
                self._add_path(path, item)
        del self._document  # It is many times the size of what was made of it.

    def _add_path(self, path: str, written: Any) -> None:
        try:
            item = dict(self._document.resolved(written))
        except (Unservable, TypeError, ValueError) as error:
            self.left_out.append(f"has a path {path} that is left out: {error}.")
            return
        for method in [method for method in item if method in _PERMISSIONS]:
            try:
                operation = self._operation(path, method, item)
            except Unservable as error:
                self.left_out.append(f"has an operation {method.upper()} {path} that is left out: {error}.")
            except (TypeError, AttributeError, LookupError, ValueError):
                self.left_out.append(f"has an operation {method.upper()} {path} that is left out: it is not OpenAPI.")
            else:
                self.operations[operation.definition["name"]] = operation

    def _operation(self, path: str, method: str, item: Json) -> Operation:
        written = self._document.resolved(item[method])
        path = "/" + path.partition("#")[0].removeprefix("/")
        self._paths[method].append(path)
        body = None
        if _PERMISSIONS[method] is not Permission.READ_ONLY:  # The specification says to ignore a GET's.
            body = body_of(self._document.resolved(written.get("requestBody") or {}), self._document)
        properties: Json = {"body": body.schema} if body else {}
        required = ["body"] if body and body.is_required else []
        parameters: dict[str, Parameter] = {}
        for (place, name), declared in self._declared(path, item, written).items():
            # Model providers refuse a tool whose arguments have other characters, as `filter[name]` and `$top` do.
            argument = re.sub(r"[^A-Za-z0-9_.-]+", " ", name).strip().replace(" ", "_")[:56] or place
            argument = _unused(argument if argument not in properties else f"{argument}_{place}", properties)
            media_type, media = next(iter((declared.get("content") or {"": declared}).items()))
            parameters[argument] = parameter_of(name, place, declared, is_json="json" in media_type)
            properties[argument] = json_schema(media.get("schema"), self._document)
            if isinstance(declared.get("description"), str):
                properties[argument]["description"] = declared["description"]
            if place == "path" or declared.get("required") is True:
                required.append(argument)
        schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
        if required:
            schema["required"] = required
        name = str(written.get("operationId") or "_".join([method, *re.findall(r"[A-Za-z0-9]+", path)]))
        texts = [str(written[key]).strip() for key in ("summary", "description") if written.get(key)]
        servers = written.get("servers") or item.get("servers") or self._document.root.get("servers")
        definition = {
            "name": _unused(name, self.operations),
            "description": "\n\n".join(dict.fromkeys(texts)) or f"{method.upper()} {path}",
            "inputSchema": schema,
            "annotations": _PERMISSIONS[method].annotations,
            "_meta": {ENDPOINT_KEY: files.fingerprint(method, path, repr(servers))},
        }
        base_url = self._base_url_of(written, item)
        return Operation(definition, method, base_url, path, parameters, body, _accept(written), self._paths[method])

    def _declared(self, path: str, item: Json, operation: Json) -> dict[tuple[str, str], Json]:
        """Returns the parameters by place and name. An operation's replace its path's."""
        placeholders = _PLACEHOLDER.findall(path)
        declared: dict[tuple[str, str], Json] = {
            ("path", name): {"schema": {"type": "string"}} for name in placeholders
        }
        for written in (*(item.get("parameters") or ()), *(operation.get("parameters") or ())):
            parameter = self._document.resolved(written)
            place, name = parameter["in"], str(parameter["name"])
            if place not in STYLES or (place == "header" and not _HEADER_NAME.fullmatch(name)):
                raise Unservable(f"its parameter '{name}' cannot go in the {place}")
            if place == "header" and name.lower() in self._fixed_headers:
                continue
            if place == "query" and name in _in_query(self.base_url):
                continue
            if place != "path" or name in placeholders:
                declared[place, name] = parameter
        return declared

    def _base_url_of(self, operation: Json, item: Json) -> str:
        own = self._server_of(operation) or self._server_of(item)
        if own is None or own == self._stated_url:
            return self.base_url
        if self._given_url is None:
            if self._has_headers and origin(own) != origin(self.base_url):
                raise _apart(own)
            return own
        if self._stated_url is None:
            return self._given_url
        stated = urlsplit(self._stated_url.rstrip("/"))
        ours = urlsplit(own)
        if ours.netloc == stated.netloc and ours.path.startswith(stated.path):
            base, mark, query = self._given_url.partition("?")
            return base.rstrip("/") + ours.path.removeprefix(stated.path) + mark + query
        raise _apart(own)

    def _server_of(self, part: Json) -> str | None:
        try:
            server = part["servers"][0]
            url = _PLACEHOLDER.sub(lambda found: str(server["variables"][found[1]]["default"]), server["url"])
        except (LookupError, TypeError):
            return None
        return urljoin(self._document.address, url)


def _shape(path: str) -> str:
    return _PLACEHOLDER.sub("{}", path.partition("?")[0]).rstrip("/")


def _pattern(shape: str, placeholder: str) -> re.Pattern[str]:
    return re.compile(placeholder.join(map(re.escape, shape.split("{}"))) + "/?")


def origin(address: str) -> tuple[str, str]:
    return urlsplit(address.lower())[:2]


def _apart(address: str) -> Unservable:
    """The headers were meant for the API's own address."""
    return Unservable(f"it is served at {urlsplit(address).netloc or address}, apart from the rest of the API")


def _in_query(address: str) -> set[str]:
    return {name for name, _ in parse_qsl(address.partition("?")[2], keep_blank_values=True)}


def _accept(operation: Json) -> str:
    responses = operation.get("responses") or {}
    offered = [
        media_type
        for status, response in responses.items()
        if status.startswith("2") and isinstance(response, dict)
        for media_type in response.get("content") or ()
        if "json" in media_type and "*" not in media_type
    ]
    return f"{offered[0] if offered else 'application/json'}, */*;q=0.5"


def _unused(name: str, taken: Collection[str]) -> str:
    number = 1
    candidate = name
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
