"""JSON-RPC messages, read no deeper than relaying them needs."""

import codecs
import contextlib
import os
import re
from decimal import Decimal
from typing import Any

import msgspec

from requisite_hub._runtime.arguments import has_more_values
from requisite_hub._runtime.codec import Json, Raw, decode, encode
from requisite_hub._runtime.redaction import redact, redact_json
from requisite_hub.errors import LimitError, ProtocolError
from requisite_hub.wire.protocol import INVALID_REQUEST, LIMIT_REACHED, PARSE_ERROR, URL_ELICITATION_REQUIRED

Id = int | str
LARGE = 2**16
"""Bytes from which a message is worth treating with care. A pipe holds this many."""


class RpcMessage(msgspec.Struct, gc=False):
    jsonrpc: str | None = None
    id: Id | None = None
    method: str | None = None
    params: Json | None = None
    """In a `tools/call`, `arguments` is left as `Raw` if it is an object."""
    result: dict[str, Raw] | None = None
    error: Json | None = None

    def failure(self) -> ProtocolError:
        error = self.error or {}
        code = error.get("code")
        data = error.get("data")
        if code != URL_ELICITATION_REQUIRED:  # Its address is for the caller to open.
            data = redact_json(data)
        return ProtocolError(code if type(code) is int else -32603, redact(str(error.get("message", ""))), data)


class _Frame(RpcMessage, gc=False):
    """A message as it is first read, with nothing parsed that could be large."""

    params: dict[str, Raw] | None = None
    error: dict[str, Raw] | None = None


class Unreadable(ProtocolError):
    """Bytes that are no usable message. The id, where one can be made out, lets just that request fail."""

    def __init__(
        self, code: int, message: str, head: bytes, tail: bytes = b"", known: RpcMessage | None = None
    ) -> None:
        super().__init__(code, message)
        self.id = known.id if known else None
        self.is_request = known is not None or bool(_METHOD.search(head[:ENDS]))
        if found := _ID_FIRST.match(head[:ENDS]) or _ID_LAST.search((tail or head)[-ENDS:]):
            with contextlib.suppress(ValueError):
                self.id = decode(found[1])


ENDS = 512
"""Bytes at each end of an unreadable message in which its id is looked for."""
_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")'
_PLAIN = rb'"(?:jsonrpc|method)"\s*:\s*"[^"]*"'
# Only an id among the outermost keys counts: one inside the payload belongs to somebody's data.
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%b\s*,\s*)*%b" % (_PLAIN, _ID))
_ID_LAST = re.compile(rb"%b(?:\s*,\s*%b)*\s*\}\s*$" % (_ID, _PLAIN))
_METHOD = re.compile(rb'^\s*\{(?:\s*"\w+"\s*:\s*(?:"[^"]*"|-?\d+)\s*,)*\s*"method"')
_decode_frame = msgspec.json.Decoder(_Frame).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw] | tuple[dict[str, Raw]]).decode
_EMPTY_LIST = re.compile(rb"\[\s*\]")
_NO_FIELDS: Json = {}
_OPEN_BRACE = ord("{")
_VALUES = 200_000
"""Values in what the hub parses of a message. Each costs up to twenty times its bytes."""
_SURROGATE_ESCAPE = re.compile(rb"\\u(?=[dD][89a-fA-F])")
_MASKED_ESCAPE = rb"\n" + os.urandom(8).hex().encode()
"""Stands for the start of a surrogate's escape."""


def parse(data: bytes | bytearray | memoryview) -> RpcMessage:
    """Raises `Unreadable`."""
    try:
        # Unparsed fields are passed on, and bad bytes in them would break the next reader.
        if not (type(data) is bytes and data.isascii()):
            _check_utf8(memoryview(data))
        try:
            frame = _decode_frame(data)
        except msgspec.DecodeError:
            frame = _mended(bytes(data))
        if frame.params:
            _parse_values(frame.params, "arguments" if frame.method == "tools/call" else None, len(data))
        if frame.error:
            _parse_values(frame.error, None, len(data))
    except RecursionError:
        raise _unreadable(LIMIT_REACHED, "The message is nested too deeply to be read.", data) from None
    except LimitError as fault:
        raise _unreadable(LIMIT_REACHED, str(fault), data) from None
    except msgspec.ValidationError as fault:
        raise _unreadable(INVALID_REQUEST, f"The message is not JSON-RPC: {fault}", data) from fault
    except ValueError as fault:
        raise _unreadable(PARSE_ERROR, f"The message is not JSON in UTF-8: {fault}", data) from fault
    if frame.method is None and frame.result is None and frame.error is None:
        raise _unreadable(INVALID_REQUEST, "The message has no method, result or error.", data)
    return frame


def _unreadable(code: int, message: str, data: bytes | bytearray | memoryview) -> Unreadable:
    return Unreadable(code, message, bytes(data[:ENDS]), bytes(data[-ENDS:]))


def _check_utf8(data: memoryview) -> None:
    """In slices, since the text of a large message would be up to four times its size."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for start in range(0, len(data), LARGE):
        decoder.decode(data[start : start + LARGE])
    decoder.decode(b"", final=True)


def _parse_values(fields: Json, unparsed: str | None, size: int) -> None:
    if unparsed in fields and memoryview(fields[unparsed])[0] != _OPEN_BRACE:
        unparsed = None
    if size > _VALUES and (len(fields) > _VALUES or _too_many_values(fields, unparsed)):
        raise LimitError(f"The message has over {_VALUES:,} values outside a call's arguments. Send less.")
    for key, raw in fields.items():
        if key != unparsed:
            fields[key] = decode(raw)


def _too_many_values(fields: Json, unparsed: str | None) -> bool:
    return has_more_values(memoryview(b",".join(raw for key, raw in fields.items() if key != unparsed)), _VALUES)


def containers_in(raw: Raw) -> int:
    """Returns at least the number of objects and arrays: brackets inside strings count too."""
    text = bytes(raw)
    return text.count(b"{") + text.count(b"[")


def _mended(data: bytes) -> _Frame:
    """Reads a message with a slip that has one meaning: a list of one message, an id of 1.0, or PHP's [] for {}.

    Half of a surrogate pair comes here too. It is valid JSON that msgspec refuses even to skip, so escapes are masked.
    """
    fields = _decode_fields(_SURROGATE_ESCAPE.sub(lambda _: _MASKED_ESCAPE, data))
    if isinstance(fields, tuple):
        (fields,) = fields
    mended: Json = {}
    for key in ("jsonrpc", "id", "method"):
        if key in fields:
            mended[key] = decode(_unmasked(fields[key])) if len(fields[key]) < LARGE else []
    if isinstance(mended.get("id"), float | Decimal) and mended["id"] == int(mended["id"]):
        mended["id"] = int(mended["id"])
    frame = msgspec.convert(mended, _Frame)
    for key in fields.keys() & {"params", "result", "error"}:
        inner = {} if _EMPTY_LIST.fullmatch(fields[key]) else msgspec.json.decode(fields[key], type=_Fields)
        setattr(
            frame, key, inner and {decode(_unmasked(encode(name))): _unmasked(value) for name, value in inner.items()}
        )
    return frame


_Fields: Any = dict[str, Raw] | None


def _unmasked(raw: Raw | bytes) -> Raw:
    return Raw(bytes(raw).replace(_MASKED_ESCAPE, b"\\u"))


def on_one_line(data: bytes) -> bytes:
    """In JSON a line break is only ever padding, but passed on unparsed it would split a frame."""
    return data.replace(b"\n", b"\t").replace(b"\r", b"\t")  # Inside a string, a tab is as invalid as they are.


def deeper_than(limit: int, params: Json) -> bool:
    """Unparsed arguments are parsed for this only if they are small, and have brackets enough to be too deep."""
    level: list[Any] = [params]
    arguments = params.get("arguments")
    if type(arguments) is Raw and len(arguments) <= LARGE and containers_in(arguments) >= limit:
        level = [{**params, "arguments": decode(arguments)}]
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def too_large(limit: int, head: bytes, tail: bytes = b"") -> Unreadable:
    message = f"The message is larger than {limit / 2**20:g} MB. Send less, or raise limits.message_mb."
    return Unreadable(LIMIT_REACHED, message, head, tail)


def request(request_id: Id, method: str, params: Json | None) -> Json:
    return {**notice(method, params), "id": request_id}


def notice(method: str, params: Json | None = None) -> Json:
    return (
        {"jsonrpc": "2.0", "method": method}
        if params is None
        else {"jsonrpc": "2.0", "method": method, "params": params}
    )


def reply(request_id: Id | None, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def refusal(request_id: Id | None, error: ProtocolError) -> Json:
    body = {"code": error.code, "message": error.message}
    return {"jsonrpc": "2.0", "id": request_id, "error": body if error.data is None else {**body, "data": error.data}}


def progress(token: Id, done: float, total: float | None, message: str | None) -> Json:
    params = {"progressToken": token, "progress": done, "total": total, "message": message}
    return notice("notifications/progress", {key: value for key, value in params.items() if value is not None})


def plain(fields: dict[str, Raw]) -> Json:
    return {key: decode(value) for key, value in fields.items()}


def is_expendable(message: Json) -> bool:
    """Whether a host that is not keeping up may go without it. These are the ones that can come without end."""
    return message.get("method") in (
        "notifications/progress",
        "notifications/message",
        "notifications/resources/updated",
    )


def pieces(message: Json, end: bytes = b"") -> list[bytes | memoryview]:
    """Returns the message as JSON, in parts. A large unparsed field is passed as it lies: copying is the main cost."""
    part = "result" if "result" in message else "params"
    for value in (message.get(part) or _NO_FIELDS).values():
        if type(value) is Raw and len(value) > LARGE:
            return _around(value, message, part, end)
    return [encode(message) + end]


def _around(large: Raw, message: Json, part: str, end: bytes) -> list[bytes | memoryview]:
    name = next(key for key, value in message[part].items() if value is large)
    outer = encode({key: item for key, item in message.items() if key != part})
    rest = encode({key: item for key, item in message[part].items() if key != name})
    head = b'%b,"%b":{%b:' % (outer[:-1], part.encode(), encode(name))
    tail = b"}}" if rest == b"{}" else b",%b}" % rest[1:]
    return [head, memoryview(large), tail + end]
