"""Web pages as Markdown, and plain GET and POST. Only public addresses, unless others are allowed."""

import asyncio
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from requisite_hub import BuiltinSetup, Html, Permission, Tool, ToolError
from requisite_hub_servers.support.addresses import AddressGuard
from requisite_hub_servers.support.text import encoding_of, printable
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice

if TYPE_CHECKING:
    from requisite_hub_servers.support.fetching import Fetched

Start = Annotated[int, Field(ge=0, description="The character to start at, to go on with a long answer.")]
Length = Annotated[int, Field(ge=1, le=LONGEST_TEXT, description="The most characters to return.")]
_HTML = ("text/html", "application/xhtml+xml")
_NOT_TEXT = re.compile(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|zip|gzip))")


@dataclass
class Page:
    url: str
    title: str | None
    markdown: str
    next_start: int | None

    def as_text(self) -> str:
        return _continued(self.markdown, self.next_start)


@dataclass
class HttpAnswer:
    url: str
    status: int
    headers: dict[str, str]
    body: str
    next_start: int | None

    def as_text(self) -> str:
        return _continued(f"[Status {self.status}]\n{self.body}", self.next_start)


def _continued(text: str, start: int | None) -> str:
    return with_notice(text, f"It is cut here. The rest starts at {start}." if start else None)


def build(setup: BuiltinSetup, *, allow_private: list[str] | str | None = None) -> list[Tool]:
    guard = AddressGuard([allow_private] if isinstance(allow_private, str) else allow_private or ())

    async def send(method: str, url: str, headers: dict[str, str] | None, body: bytes | None = None) -> "Fetched":
        from requisite_hub_servers.support.fetching import request

        return await request(guard, method, url, headers, body)

    @offer(Permission.READ_ONLY, open_world=True)
    async def fetch(url: str, start: Start = 0, length: Length = 20_000) -> Page:
        """Read a web page as Markdown. Scripts do not run."""
        fetched = await send("GET", url, {"Accept": "text/html, text/markdown, */*;q=0.8"})
        if fetched.status >= 400:
            raise ToolError(f"{fetched.url} answered with status {fetched.status}.")
        title, text = None, _text_of(fetched)
        if text is None:
            raise ToolError(f"{fetched.url} is {fetched.content_type or 'binary'}, which cannot be read as text.")
        if fetched.content_type in _HTML or (not fetched.content_type and text.lstrip().startswith("<")):
            title, text = await asyncio.to_thread(_markdown, text, fetched.url)
        return Page(fetched.url, title, *_part(text, start, length))

    @offer(Permission.READ_ONLY, open_world=True)
    async def get(
        url: str, headers: dict[str, str] | None = None, start: Start = 0, length: Length = 20_000
    ) -> HttpAnswer:
        """Send a GET request, and get the status, headers and body as they are."""
        return _response(await send("GET", url, headers), start, length)

    @offer(Permission.DANGEROUS, open_world=True)
    async def post(
        url: str, json: Any = None, body: str | None = None, headers: dict[str, str] | None = None
    ) -> HttpAnswer:
        """Send a POST request, and get the status, headers and body as they are.

        Args:
            json: A value to send as JSON.
            body: Or text to send as it is.
        """
        if json is not None and body is not None:
            raise ToolError("Give `json` or `body`, not both.")
        kind = "text/plain; charset=utf-8" if json is None else "application/json"
        sent = {"content-type": kind} | {name.lower(): value for name, value in (headers or {}).items()}
        data = (body or "").encode() if json is None else to_json(json)
        return _response(await send("POST", url, sent, data), 0, LONGEST_TEXT)

    return [fetch, get, post]


def _part(text: str, start: int, length: int) -> tuple[str, int | None]:
    return text[start : start + length], start + length if start + length < len(text) else None


def _response(fetched: "Fetched", start: int, length: int) -> HttpAnswer:
    text = _text_of(fetched)
    if text is None:
        text = f"[{len(fetched.body)} bytes of {fetched.content_type or 'binary data'}, which is not text]"
    headers = {name: printable(value) for name, value in fetched.headers.items()}
    return HttpAnswer(fetched.url, fetched.status, headers, *_part(text, start, length))


def _text_of(fetched: "Fetched") -> str | None:
    """In the encoding that the server or the page declares. None if it is not text."""
    charset = Html.encoding(fetched.body, fetched.charset)
    try:
        text = fetched.body.decode(encoding_of(fetched.body, charset), errors="replace")
    except LookupError:
        text = fetched.body.decode(errors="replace")
    return None if _NOT_TEXT.match(fetched.content_type) or "\0" in text else text.removeprefix("\ufeff")


def _markdown(html: str, url: str) -> tuple[str | None, str]:
    converted = Html.convert(html, base_url=url, compact_tables=True, inline_data_media="alt_text_only")
    # The metadata comes first, between two lines like the one that stands for <hr>, which has an empty line after it.
    text = re.sub(r"(?s)\A---\n(?!\n).*?\n---\n", "", converted.content or "").strip()
    remarks = " ".join(warning.message for warning in converted.warnings)
    if not text:
        remarks = remarks or "The page has no text. It may need scripts to show any."
    return converted.metadata.document.title, with_notice(text, remarks or None)
