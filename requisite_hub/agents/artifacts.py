"""What a model is shown of a tool's result, and the tool with which it reads the rest."""

import hashlib
from collections.abc import Mapping, Sequence

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, without_nulls, wrong_arguments
from requisite_hub.models.attachments import IMAGE_TYPES, PDF, File, Image
from requisite_hub.models.identity import ByIdentity
from requisite_hub.models.messages import Message, ToolCall

LARGEST_IMAGE = 5 << 20
"""In characters of base64. This is the limit of Anthropic, the lowest of the providers."""
LARGEST_FILE = 16 << 20
"""Of a PDF or audio, in characters of base64. Some providers take only 20 MB for a whole request."""
PAGER = "hub_artifact"
_INPUT = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "offset": {"type": "integer", "minimum": 0, "description": "The first character to read."},
        "find": {"type": "string", "description": "Start at the first place from the offset that has this text."},
    },
    "required": ["id"],
}
PAGER_DEFINITION: Json = {
    "name": PAGER,
    "description": "Read on in a tool result that says it was cut. Do not call this otherwise.",
    "inputSchema": _INPUT,
    "annotations": {"readOnlyHint": True},
}
_LEAD_IN = 200
"""Characters shown before what `find` found."""


@ByIdentity
def with_pager(tools: Sequence[Json]) -> Sequence[Json]:
    """The same list for the same tools, so that adapters convert it once."""
    return [*tools, PAGER_DEFINITION]


def message_for_model(call: ToolCall, result: Result) -> Message:
    """Returns a call's result as a message, with the images, PDFs and audio that a model may take."""
    text = text_for_model(result)
    images: list[Image] = []
    files: list[File] = []
    for block in result.content:
        if block.get("type") == "text" or (file := _file_of(block)) is None:
            continue
        # One that a provider refuses would fail this turn, and each later one of the conversation.
        if file.kind == "image" or block.get("type") == "image":
            if file.media_type not in IMAGE_TYPES or not file.data:
                text += f"\n[An image of type {file.media_type}, which models do not take.]"
            elif len(file.data) > LARGEST_IMAGE:
                text += "\n[An image that is too large for a model. Ask for a smaller one.]"
            else:
                images.append(Image(file.media_type, file.data))
        elif file.kind in ("pdf", "audio") and file.data:
            if len(file.data) > LARGEST_FILE:
                text += "\n[A file that is too large for a model. Ask for a part of it.]"
            else:
                files.append(file)
    return Message("tool", text, (), call.id, result.is_error, tuple(images), files=tuple(files))


def _file_of(block: Json) -> File | None:
    """The binary data in a block of a result, if it has any."""
    if block.get("type") in ("image", "audio"):
        data = block.get("data")
        return File(str(block.get("mimeType")), data if isinstance(data, str) else "")
    resource = block.get("resource")
    if not isinstance(resource, dict) or not isinstance(resource.get("blob"), str):
        return None
    untyped = PDF if resource["blob"].startswith("JVBERi0") else ""  # "%PDF-"
    name = str(resource.get("uri") or "").rpartition("/")[2]
    return File(str(resource.get("mimeType") or untyped), resource["blob"], name=name)


def text_for_model(result: Result) -> str:
    """Returns every block but images as text, so that the model at least knows of those it cannot take."""
    parts = []
    has_text = False
    for block in result.content:
        kind = block.get("type")
        if kind == "text":
            parts.append(str(block.get("text", "")))
            has_text = has_text or bool(parts[-1])
        elif kind == "resource" and isinstance(resource := block.get("resource"), dict):
            parts.append(f"[resource {resource.get('uri')}]\n{resource.get('text', '(binary data)')}")
        elif kind != "image":
            parts.append(f"[{' '.join(str(block[k]) for k in ('type', 'name', 'uri', 'mimeType') if block.get(k))}]")
    if not has_text and result.structured is not None:
        parts.append(to_text(result.structured))
    return "\n".join(filter(None, parts))


def name_of(text: str) -> str:
    """The same on every replay of a run."""
    return "a" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def cut(text: str, artifact: str, limit: int) -> str:
    """The start, and a little of the end, where logs have their verdict."""
    head, tail = limit - limit // 10, len(text) - limit // 10
    notice = f'[Cut: {len(text)} characters in all. Read on with {PAGER}(id="{artifact}", offset={head}).]'
    return f"{text[:head]}\n{notice}\n{text[tail:]}".strip("\n")


def page(artifacts: Mapping[str, str], arguments: Json, limit: int) -> Result:
    arguments = without_nulls(arguments)
    if faults := Checker(_INPUT).faults(arguments):
        return wrong_arguments(PAGER, _INPUT, faults)
    if (text := artifacts.get(arguments["id"])) is None:
        return Result.error(f"There is no such artifact. There are: {', '.join(artifacts) or 'none'}.")
    start = int(arguments.get("offset", 0))
    if start >= len(text):
        return Result.error(f"The artifact has only {len(text)} characters.")
    if wanted := arguments.get("find"):
        if (found := text.find(wanted, start)) < 0:
            return Result.of_text(f"That text is not there from offset {start} on.")
        start = max(start, found - min(_LEAD_IN, limit // 4))
    end = min(start + limit, len(text))
    where = f"Read on with offset={end}." if end < len(text) else "That is the end."
    return Result.of_text(f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}. {where}]")
