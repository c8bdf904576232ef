"""What a call returns."""

from typing import Any, Self

from requisite_hub._runtime.codec import Json, Raw, decode
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ToolError

SOURCE_KEY = "requisite-hub/source"
ERROR_KEY = "requisite-hub/error"


class Result:
    """An MCP result. Fields stay unparsed until they are read, so relaying one costs little and loses nothing."""

    __slots__ = ("answered_by", "fields", "server")

    def __init__(self, fields: Json) -> None:
        self.fields = fields
        """The result as it goes on the wire. Values may be `Raw`: read them with `get`."""
        self.answered_by: str | None = None
        self.server: Any = None
        """The outside server that sent it, if one did."""

    @classmethod
    def of_text(cls, text: str, structured: object = None) -> Self:
        fields: Json = {"content": [{"type": "text", "text": text}]}
        if structured is not None:
            fields["structuredContent"] = structured
        return cls(fields)

    @classmethod
    def error(cls, message: str, kind: str | None = None, **details: object) -> Self:
        """A failure that a model can read. `kind` and `details` are for programs, under `_meta`."""
        result = cls.of_text(redact(message))
        result.fields["isError"] = True
        return result.note(ERROR_KEY, {"kind": kind, **details}) if kind else result

    def get(self, field: str, default: Any = None) -> Any:
        value = self.fields.get(field)
        if type(value) is Raw:
            value = self.fields[field] = decode(value)
        return default if value is None else value

    def note(self, key: str, value: object) -> Self:
        """Add one entry to `_meta`."""
        self.fields["_meta"] = {**self.meta, key: value} if "_meta" in self.fields else {key: value}
        return self

    @property
    def meta(self) -> Json:
        meta = self.get("_meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def content(self) -> list[Json]:
        """The content blocks: text, images, audio, resources and links."""
        blocks = self.get("content")
        return [block for block in blocks if isinstance(block, dict)] if isinstance(blocks, list) else []

    @property
    def text(self) -> str:
        """The text blocks, joined by newlines."""
        return "\n".join(str(block.get("text", "")) for block in self.content if block.get("type") == "text")

    @property
    def structured(self) -> Any:
        return self.get("structuredContent")

    @property
    def is_error(self) -> bool:
        return "isError" in self.fields and self.get("isError") is True

    @property
    def error_kind(self) -> str | None:
        """Why the hub itself failed the call, such as `outcome_unknown`. None if it did not."""
        error = self.meta.get(ERROR_KEY)
        return error.get("kind") if isinstance(error, dict) else None

    @property
    def is_complete(self) -> bool:
        """False for a question or a task handle, which stand in for an answer still to come."""
        return "resultType" not in self.fields or self.get("resultType", "complete") == "complete"

    @property
    def source(self) -> str | None:
        """Who answered, such as `meteo.current`."""
        return self.meta.get(SOURCE_KEY) or self.answered_by

    def raise_for_error(self) -> Self:
        if self.is_error:
            raise ToolError(self.text)
        return self

    def to_dict(self) -> Json:
        """The whole result as plain JSON values."""
        return {field: self.get(field) for field in self.fields}

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result({self.text[:200]!r}, is_error={self.is_error}, source={self.source!r})"
