"""Token counts from sizes, for when no provider has counted."""

from collections.abc import Sequence
from dataclasses import replace

from requisite_hub._runtime.codec import encode
from requisite_hub.models.messages import Message, Request, Response, Usage

_IMAGE_TOKENS = 1500
_FILE_CHARACTERS_PER_TOKEN = 400
"""Of base64. It is near right for audio and scanned pages. A file counts as an image at least."""


def tokens_in(message: Message) -> int:
    """Estimates one message, at four bytes of text to a token."""
    size = 0
    for text in (message.content, message.thinking, *(call.arguments for call in message.tool_calls)):
        size += len(text) if text.isascii() else len(text.encode(errors="replace"))
    tokens = 4 + size // 4 + _IMAGE_TOKENS * len(message.images)
    for file in message.files:
        tokens += max(_IMAGE_TOKENS, len(file.data) // _FILE_CHARACTERS_PER_TOKEN)
    return tokens


def tokens_of(messages: Sequence[Message]) -> int:
    """Estimates some messages."""
    return sum(map(tokens_in, messages))


def completed_usage(request: Request, response: Response) -> Usage:
    """Returns a response's usage, with an estimate for each side that its provider left out."""
    usage = response.usage
    if not usage.input_tokens:
        definitions = encode([request.tools, request.output_schema])
        usage = replace(usage, input_tokens=tokens_of(request.messages) + len(definitions) // 4)
    if not usage.output_tokens:
        usage = replace(usage, output_tokens=tokens_in(response.message))
    return usage
