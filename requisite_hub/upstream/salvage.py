"""Reads what a server sent that is not quite one message, but can mean only one thing."""

import codecs
import contextlib

import msgspec

from requisite_hub._runtime.codec import Raw, decode, encode
from requisite_hub.wire import protocol
from requisite_hub.wire.messages import RpcMessage, Unreadable, parse

_LONGEST_BATCH = 1000
_decode_batch = msgspec.json.Decoder(list[Raw]).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


def messages_in(data: bytes, error: Unreadable) -> list[RpcMessage]:
    """Returns the messages in bytes that `parse` has refused with `error`, or none if they are beyond mending.

    Bytes that are not UTF-8 become U+FFFD, as they do in the official TypeScript client and in any event stream.
    """
    if error.code == protocol.LIMIT_REACHED:
        return []
    data = data.removeprefix(codecs.BOM_UTF8).decode(errors="replace").encode()
    try:
        parts = _decode_batch(data) if data.lstrip().startswith(b"[") else [Raw(data)]
        return [_mended(bytes(part)) for part in parts] if len(parts) <= _LONGEST_BATCH else []
    except (Unreadable, ValueError, RecursionError):
        return []


def _mended(data: bytes) -> RpcMessage:
    with contextlib.suppress(Unreadable):
        return parse(data)
    fields = _decode_fields(data)
    if "jsonrpc" in fields:  # A line of a JSON log may have an id and an error too.
        error = decode(fields.get("error", b"null"))
        if error and isinstance(error, str):
            fields["error"] = Raw(encode({"code": protocol.SERVER_FAILED, "message": error}))
        elif error is None and fields.get("result") == Raw(b"null"):
            fields["result"] = Raw(b"{}")
    return parse(encode(fields))
