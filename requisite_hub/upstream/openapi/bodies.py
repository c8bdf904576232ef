"""An operation's request body: JSON, a form, or plain text."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.upstream.openapi.documents import ApiDocument, Unservable
from requisite_hub.upstream.openapi.schemas import json_schema, parts_of
from requisite_hub.upstream.openapi.styles import EMPTY, Unwritable, as_text, parameter_of

_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_KINDS = {
    "json": re.compile(r"application/json(;.*)?"),
    "other json": re.compile(r"[\w.-]+/([\w.-]+\+)?json(;.*)?|(application|\*)/\*(\+json)?"),
    "form": re.compile(rf"{_FORM}(;.*)?"),
    "multipart": re.compile(rf"{_MULTIPART}(;.*)?"),
    "text": re.compile(r"text/[\w.+-]+(;.*)?"),
}
"""The media types that can be sent, the best first."""
_OTHER_CHARSET = re.compile(r'(?<=charset=)(?!"?utf-8)[^;]+', re.IGNORECASE)


@dataclass(frozen=True)
class RequestBody:
    kind: str
    media_type: str
    schema: Json
    encoding: Json
    is_required: bool

    def written(self, value: Any) -> tuple[str, bytes]:
        """Returns the content type and the bytes."""
        if self.kind.endswith("json"):
            return "application/json" if "*" in self.media_type else self.media_type, encode(value)
        if self.kind == "text":
            return self.media_type, as_text(value).encode()
        if not isinstance(value, dict):
            raise Unwritable("it is a form, so it must be an object")
        fields = {name: field for name, field in value.items() if field is not None}
        return self._form(fields) if self.kind == "form" else _multipart(fields)

    def _form(self, fields: Json) -> tuple[str, bytes]:
        pairs = []
        for name, field in fields.items():
            written = self.encoding.get(name) or {}
            # With no style stated, the specification sends an object as JSON.
            is_json = isinstance(field, dict) and not written.keys() & {"style", "explode"}
            if not (own := parameter_of(name, "query", written, is_json=is_json).pairs(field)):
                raise Unwritable(f"{name}: {EMPTY}")
            pairs += own
        return _FORM, "&".join(pairs).encode()


def _multipart(fields: Json) -> tuple[str, bytes]:
    boundary = secrets.token_hex(16)
    parts = []
    for name, field in fields.items():
        if re.search(r'["\\\r\n]', name):
            raise Unwritable("a field's name cannot hold a quote, a backslash or a line break")
        if field == []:
            raise Unwritable(f"{name}: {EMPTY}")
        for item in field if isinstance(field, list) else [field]:
            kind = "Content-Type: application/json\r\n" if isinstance(item, dict | list) else ""
            head = f'Content-Disposition: form-data; name="{name}"\r\n{kind}'
            parts.append(f"--{boundary}\r\n{head}\r\n{as_text(item)}\r\n")
    return f"{_MULTIPART}; boundary={boundary}", f"{''.join(parts)}--{boundary}--\r\n".encode()


def body_of(written: Json, document: ApiDocument) -> RequestBody | None:
    """Returns None if the operation takes no body."""
    content = written.get("content") or {}
    is_required = written.get("required") is True
    for kind, pattern in _KINDS.items():
        for media_type, media in content.items():
            if pattern.fullmatch(media_type.lower()):
                schema = {"type": "string"} if kind == "text" else json_schema((media or {}).get("schema"), document)
                if "*" in media_type and _is_file(schema):
                    continue
                if kind == "multipart":
                    _drop_files(schema)
                if isinstance(written.get("description"), str):
                    schema.setdefault("description", written["description"])
                sent_as = _OTHER_CHARSET.sub("utf-8", media_type)
                return RequestBody(kind, sent_as, schema, (media or {}).get("encoding") or {}, is_required)
    if content:
        raise Unservable(f"its body is {' or '.join(content)}, and only JSON, forms and text can be sent")
    return None


def _drop_files(schema: Json) -> None:
    required = {name for part in parts_of(schema) for name in part.get("required", ())}
    for part in parts_of(schema):
        for name, field in list(part.get("properties", {}).items()):
            if _is_file(field):
                if name in required:
                    raise Unservable(f"it uploads a file as '{name}'")
                del part["properties"][name]


def _is_file(schema: Json) -> bool:
    if options := [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]:
        return all(map(_is_file, options))
    if "items" in schema:
        return _is_file(schema["items"])
    return schema.get("format") == "binary" or any(map(_is_file, schema.get("allOf", ())))
