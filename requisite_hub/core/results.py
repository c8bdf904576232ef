"""What a call returns."""

from typing import Any, Self

from requisite_hub._runtime.codec import Json, Raw, decode
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ToolError

SOURCE_KEY = "requisite-hub/source"
ERROR_KEY = "requisite-hub/error"
NOTICE_KEY = "requisite-hub/notice"
"""In a result's `_meta` it holds the notice. In a content block's `_meta` it marks the block that shows it."""
NOTICE_FIELD = "hub_notice"
"""Where a notice is shown in structured content."""
PAGE_KEY = "requisite-hub/page"
"""It marks the content block which says that the answer is one page. Unlike a notice's, that is part of the text."""


class Result:
    """An MCP result. Fields stay unparsed until they are read, so relaying one costs little and loses nothing."""

    __slots__ = ("answered_by", "fields", "has_news", "server")

    def __init__(self, fields: Json) -> None:
        self.fields = fields
        """The result as it goes on the wire. Values may be `Raw`: read them with `get`."""
        self.answered_by: str | None = None
        self.server: Any = None
        """The external server that sent it, if one did."""
        self.has_news = False
        """Whether this hub has added a notice. Unlike `notice`, it can be read without parsing anything."""

    @classmethod
    def of_text(cls, text: str, structured: object = None) -> Self:
        """Make a result of one text block, and of structured content if any is given."""
        fields: Json = {"content": [{"type": "text", "text": text}]}
        if structured is not None:
            fields["structuredContent"] = structured
        return cls(fields)

    @classmethod
    def error(cls, message: str, kind: str | None = None, **details: object) -> Self:
        """Make a failure that a model can read. `kind` and `details` are for programs, under `_meta`."""
        result = cls.of_text(redact(message))
        result.fields["isError"] = True
        return result.note(ERROR_KEY, {"kind": kind, **details}) if kind else result

    def get(self, field: str, default: Any = None) -> Any:
        """Return one field of the result, parsed."""
        value = self.fields.get(field)
        if type(value) is Raw:
            value = self.fields[field] = decode(value)
        return default if value is None else value

    def note(self, key: str, value: object) -> Self:
        """Add one entry to `_meta`."""
        self.fields["_meta"] = {**self.meta, key: value} if "_meta" in self.fields else {key: value}
        return self

    def tell(self, notice: str) -> Self:
        """Add something that the model must know and that is no part of the answer, such as that state was lost."""
        self.has_news = True
        return self.note(NOTICE_KEY, f"{self.notice} {notice}" if self.notice else notice)

    @property
    def notice(self) -> str | None:
        """It says that a standby took a write, that state was lost, or that this is one page of a REST API's list."""
        notice = self.meta.get(NOTICE_KEY)
        return notice if isinstance(notice, str) else None

    @property
    def meta(self) -> Json:
        """It holds the result's `_meta`."""
        meta = self.get("_meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def content(self) -> list[Json]:
        """It lists the content blocks: text, images, audio, resources and links."""
        blocks = self.get("content")
        if not isinstance(blocks, list):
            return []
        return [block for block in blocks if isinstance(block, dict) and not _shows_notice(block)]

    @property
    def text(self) -> str:
        """It is the text blocks, joined by newlines."""
        return "\n".join(str(block.get("text", "")) for block in self.content if block.get("type") == "text")

    @property
    def structured(self) -> Any:
        """It is the structured content, or None if there is none."""
        structured = self.get("structuredContent")
        if isinstance(structured, dict) and NOTICE_FIELD in structured and self.notice:
            return {key: value for key, value in structured.items() if key != NOTICE_FIELD}
        return structured

    @property
    def is_error(self) -> bool:
        """It is true if the call failed. `text` then says why."""
        return "isError" in self.fields and self.get("isError") is True

    @property
    def error_kind(self) -> str | None:
        """It says why the hub itself failed the call, such as `outcome_unknown`, and is None if it did not."""
        error = self.meta.get(ERROR_KEY)
        return error.get("kind") if isinstance(error, dict) else None

    @property
    def is_complete(self) -> bool:
        """It is false for a question or a task handle, which stand in for an answer still to come."""
        return "resultType" not in self.fields or self.get("resultType", "complete") == "complete"

    @property
    def source(self) -> str | None:
        """It names who answered, such as `meteo.current`."""
        return self.meta.get(SOURCE_KEY) or self.answered_by

    def raise_for_error(self) -> Self:
        """Raise `ToolError` if the call failed, and otherwise return the result."""
        if self.is_error:
            raise ToolError(self.text)
        return self

    def to_dict(self) -> Json:
        """Return the whole result as plain JSON values."""
        return {field: self.get(field) for field in self.fields}

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result({self.text[:200]!r}, is_error={self.is_error}, source={self.source!r})"


def has_value(result: Result) -> bool:
    """Say whether `structured` is the answer. Some servers put a null there, and the answer in the text."""
    return result.structured is not None or ("structuredContent" in result.fields and result.text.strip() == "null")


def _shows_notice(block: Json) -> bool:
    meta = block.get("_meta")
    return isinstance(meta, dict) and NOTICE_KEY in meta
