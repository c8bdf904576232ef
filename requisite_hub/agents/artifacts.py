"""What a model is shown of a tool's result, and the tool with which it reads the rest."""

import hashlib
from collections.abc import Mapping

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, without_nulls, wrong_arguments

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
    "description": "Read a page of a tool result that was cut.",
    "inputSchema": _INPUT,
    "annotations": {"readOnlyHint": True},
}
_LEAD_IN = 200
"""Characters shown before what `find` found."""


def text_for_model(result: Result) -> str:
    """Every block but images as text, so that the model at least knows of those it cannot take."""
    parts, has_text = [], False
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
        return Result.error(f"There is no such artifact. There are: {', '.join(artifacts)}.")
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
