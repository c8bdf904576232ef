"""JSON-RPC messages, read no deeper than relaying them needs."""

import contextlib
import re
from typing import Any

import msgspec

from requisite_hub._runtime.codec import Json, Raw, decode, encode
from requisite_hub.errors import ProtocolError
from requisite_hub.wire.protocol import INVALID_REQUEST, LIMIT_REACHED, PARSE_ERROR

Id = int | str
LARGE = 2**16
"""Bytes from which a message is worth treating with care. A pipe holds this many."""


class RpcMessage(msgspec.Struct, gc=False):
    jsonrpc: str | None = None
    id: Id | None = None
    method: str | None = None
    params: Json | None = None
    result: dict[str, Raw] | None = None
    error: Json | None = None

    def failure(self) -> ProtocolError:
        error = self.error or {}
        code = error.get("code")
        return ProtocolError(code if type(code) is int else -32603, str(error.get("message", "")), error.get("data"))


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
_decode = msgspec.json.Decoder(RpcMessage).decode


def parse(data: bytes | memoryview) -> RpcMessage:
    """Raises `Unreadable`."""
    if isinstance(data, memoryview):
        with contextlib.suppress(ValueError, RecursionError):
            if (
                all(data[at : at + LARGE].tobytes().isascii() for at in range(0, len(data), LARGE))
                and (whole := _decode(data)).result is not None
            ):
                return whole
        data = data.tobytes()
    try:
        if not data.isascii():
            data.decode()  # Unparsed fields are passed on, and bad bytes in them would break the next reader.
        try:
            message = _decode(data)
        except msgspec.DecodeError:
            message = _parse_slowly(data)
    except RecursionError:
        raise Unreadable(LIMIT_REACHED, "The message is nested too deeply to be read.", data) from None
    except msgspec.ValidationError as error:
        raise Unreadable(INVALID_REQUEST, f"The message is not JSON-RPC: {error}", data) from error
    except ValueError as error:
        raise Unreadable(PARSE_ERROR, f"The message is not JSON in UTF-8: {error}", data) from error
    if message.method is None and message.result is None and message.error is None:
        raise Unreadable(INVALID_REQUEST, "The message has no method, result or error.", data)
    return message


def _parse_slowly(data: bytes) -> RpcMessage:
    """For the JSON that only `decode` accepts, and for a precise complaint about the rest."""
    whole = decode(data)
    if isinstance(whole, dict) and isinstance(whole.get("result"), dict):
        message = msgspec.convert({**whole, "result": None}, RpcMessage)
        message.result = {key: Raw(encode(value)) for key, value in whole["result"].items()}
        return message
    return msgspec.convert(whole, RpcMessage)


def on_one_line(data: bytes) -> bytes:
    """In JSON a line break is only ever padding, but passed on unparsed it would split a frame."""
    return data.replace(b"\n", b" ").replace(b"\r", b" ")


def deeper_than(limit: int, value: Any) -> bool:
    level = [value]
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


def pieces(message: Json) -> list[bytes | memoryview]:
    """The message as JSON, in parts. A large unparsed field is passed as it lies: copying is the main cost."""
    result = message.get("result")
    for large, value in result.items() if result else ():
        if type(value) is Raw and len(value) > LARGE:
            rest = encode({key: field for key, field in result.items() if key != large})  # type: ignore[union-attr]
            head = b'{"jsonrpc":"2.0","id":%b,"result":{%b:' % (encode(message["id"]), encode(large))
            return [head, memoryview(value), (b"}" if rest == b"{}" else b"," + rest[1:]) + b"}"]
    return [encode(message)]
