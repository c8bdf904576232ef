"""Parses a very large message in a process of its own.

Even skipping over 60 MB of JSON takes a fifth of a second, and a thread would hold the interpreter's lock meanwhile.
"""

import pickle
import subprocess
import sys

from requisite_hub._runtime.codec import Raw
from requisite_hub.errors import LimitError
from requisite_hub.wire.messages import ENDS, RpcMessage, Unreadable, parse


def parse_apart(data: bytearray) -> RpcMessage:
    """Blocks until that process is done. Raises `Unreadable`, or `LimitError` if the system cannot run it."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            assert child.stdin is not None and child.stdout is not None
            child.stdin.write(data)
            child.stdin.close()
            message, detail = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise LimitError("The hub has no room to read so large a message just now. Try again, or send less.") from error
    if not isinstance(message, RpcMessage):
        raise Unreadable(message, detail, bytes(data[:ENDS]), bytes(data[-ENDS:]))
    if detail and message.params:
        message.params["arguments"] = Raw(memoryview(data)[detail])
    return message


def _answer(data: bytes) -> bytes:
    """Returns the message and where its arguments lie in `data`, or else an error's code and text."""
    try:
        message = parse(data)
        place = None
        if message.params and type(arguments := message.params.get("arguments")) is Raw:
            start = data.index(arguments)
            place = slice(start, start + len(arguments))
            message.params["arguments"] = None
        return pickle.dumps((message, place))
    except Unreadable as error:
        return pickle.dumps((error.code, error.message))


if __name__ == "__main__":
    sys.stdout.buffer.write(_answer(sys.stdin.buffer.read()))
