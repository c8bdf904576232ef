"""Makes a tool's result of a REST API's response."""

import base64
import contextlib
import re
from urllib.parse import parse_qsl, quote

import aiohttp
import msgspec
from yarl import URL

from requisite_hub._runtime.codec import Json, Raw
from requisite_hub._runtime.redaction import looks_secret
from requisite_hub.core.results import NOTICE_KEY, PAGE_KEY
from requisite_hub.wire.messages import on_one_line

_TOLD = ("location", "content-type", "content-length", "last-modified", "etag")
"""The headers that stand for the answer when there is no body. Others may hold credentials."""
_NEXT = re.compile(r"(\w+-)*(next(-?(page|cursor|token|offset|range|link))*|continuation(-?token)?)", re.IGNORECASE)
_RANGE = re.compile(r"\d-(\d{1,18})/(\d{1,18})$")
_UNMISTAKABLE = 16
"""A key of fewer characters could be a word or a number in the data."""


class ApiKeys:
    """The credentials that the config sends. APIs repeat them in errors, and in the addresses of further pages."""

    def __init__(self, base_url: str, headers: dict[str, str]) -> None:
        self._masks: dict[bytes, bytes] = {}
        for name, value in parse_qsl(base_url.partition("?")[2]):
            if looks_secret(name):
                for spelling in (value, quote(value, safe=""), quote(value)):
                    before = "" if len(value) >= _UNMISTAKABLE else f"{name}="
                    self._masks[f"{before}{spelling}".encode()] = f"{before}***".encode()
        for name, value in headers.items():
            if looks_secret(name) and len(key := value.rpartition(" ")[2]) >= _UNMISTAKABLE:
                self._masks[key.encode()] = b"***"

    def hidden_in(self, data: bytes) -> bytes:
        for key, mask in self._masks.items():
            data = data.replace(key, mask)
        return data


def result_of(response: aiohttp.ClientResponse, body: bytes, keys: ApiKeys) -> Json:
    status = f"HTTP {response.status} {response.reason or ''}".strip()
    succeeded = response.status < 300 or response.status in (303, 304)
    if not body:
        told = [f"{name}: {response.headers[name]}" for name in _TOLD if response.headers.get(name, "0") != "0"]
        lines = keys.hidden_in("\n".join([status, *told]).encode(errors="replace"))
        result: Json = {"content": [_text(lines.decode())]}
    elif (text := _decoded(response, keys.hidden_in(body))) is None:
        result = {"content": [_binary(response, body)] if succeeded else [_text(status)]}
    elif succeeded:
        result = {"content": [_text(text)]}
        if "json" in response.content_type:
            with contextlib.suppress(ValueError):
                result["structuredContent"] = msgspec.json.decode(on_one_line(text.encode()), type=Raw)
    else:
        result = {"content": [_text(f"{status}: {text}")]}
    if not succeeded:
        result["isError"] = True
    elif rest := _the_rest(response):
        said = keys.hidden_in(f"This is one page. {rest}.".encode(errors="replace")).decode()
        result["content"].append({**_text(said), "_meta": {PAGE_KEY: True}})
        result["_meta"] = {NOTICE_KEY: said}  # For whoever reads only the structured content.
    elif body and response.status in (202, 303) and (location := response.headers.get("location")):
        said = keys.hidden_in(f"{status}. The outcome is to be found at {location}".encode(errors="replace")).decode()
        result["_meta"] = {NOTICE_KEY: said}
    return result


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _decoded(response: aiohttp.ClientResponse, body: bytes) -> str | None:
    if response.content_type.startswith(("image/", "audio/", "application/pdf")) and "xml" not in response.content_type:
        return None
    try:
        return body.decode(response.charset or "utf-8", "strict" if response.ok else "replace").removeprefix("\ufeff")
    except (UnicodeDecodeError, LookupError):
        return None


def _binary(response: aiohttp.ClientResponse, body: bytes) -> Json:
    data = base64.b64encode(body).decode()
    kind = response.content_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": data, "mimeType": response.content_type}
    address = str(response.url.with_query(None).with_user(None))  # A query may hold the API's key.
    return {"type": "resource", "resource": {"uri": address, "mimeType": response.content_type, "blob": data}}


def _the_rest(response: aiohttp.ClientResponse) -> str | None:
    """Returns what the headers say of further pages. What the body says of them is in the answer already."""
    if following := response.links.get("next"):
        return f"The next has {_paging(URL(following['url']), response.url)}"
    for name, value in response.headers.items():
        if _NEXT.fullmatch(name) and value.lower() not in ("", "0", "false", "null"):
            return f"The header {name.lower()} is {value}"
    held = response.headers.get("content-range", "")
    if (span := _RANGE.search(held)) and int(span[1]) + 1 < int(span[2]):
        return f"It holds {held}"
    return None


def _paging(following: URL, current: URL) -> str:
    """Returns what differs in the next page's query. The rest may hold the API's key."""
    changed = [f"{name}={value}" for name, value in following.query.items() if current.query.get(name) != value]
    return ", ".join(changed) or f"the path {following.path}"
