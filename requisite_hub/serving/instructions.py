"""The hub's instructions: what is behind it, and then what each server tells a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from requisite_hub.core.context import CallContext
from requisite_hub.policy.guard import Guard
from requisite_hub.serving.host_tools import kind_of
from requisite_hub.upstream.pins import INSTRUCTIONS

CAP = 4096
"""Claude Code shows its model this many UTF-16 units of a server's instructions, and the hub is one server."""
_NAMES = 1000
"""The characters that the list of names may take."""
_CUT = " […]"


@dataclass(frozen=True)
class Instructions:
    text: str
    past_cap: tuple[str, ...] = ()
    """The servers whose instructions go on beyond `CAP`."""


def instructions_for(guard: Guard, context: CallContext, client: str = "") -> Instructions:
    """Returns the instructions for one caller, who is told only of what their profile lets them know."""
    servers = guard.servers(context)
    view = guard.view(context)
    names = view.capabilities + [server.name for server in servers if server.catalog(context) is None]
    texts = {}
    for server in servers:
        catalog = server.catalog(context)
        if catalog and catalog.instructions and INSTRUCTIONS not in server.withheld(context):
            texts[server.name] = catalog.instructions
    if kind_of(client) == "codex":
        names = [name if name in view.entries else _as_one_word(name) for name in names]
        texts = {_as_one_word(name): text for name, text in texts.items()}
    opening = _opening(list(dict.fromkeys(names)), searches=context.profile.search, has_texts=bool(texts))
    return _composed(opening, texts)


def _as_one_word(name: str) -> str:
    """Codex's search counts the instructions as part of every tool, so a bare name there would match them all."""
    return f"{name.replace('-', '_')}_*"


def _opening(names: list[str], *, searches: bool, has_texts: bool) -> str:
    """Codex shows its model the first line alone, so that line names everything."""
    if not names:
        return ""
    listed = ", ".join(names)
    if len(listed) > _NAMES:
        listed = listed[:_NAMES].rpartition(", ")[0] + " and more"
    opening = f"Tools for: {listed}."
    if searches:
        opening += " Find them with hub_search."
    if has_texts:
        opening += "\nWhere a server names a tool below, that tool's name here begins with the server's."
    return opening


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _composed(opening: str, texts: Mapping[str, str]) -> Instructions:
    """Each server has an equal share of the cap, and what one leaves goes to the others.

    What does not fit follows after the cap, so a host that has none loses nothing.
    """
    room = CAP - _length(opening) - sum(_length(f"\n\n# {name}\n\n") for name in texts)
    shares = {}
    for taken, name in enumerate(sorted(texts, key=lambda name: _length(texts[name]))):
        shares[name] = min(_length(texts[name]), max(room, 0) // (len(texts) - taken))
        room -= shares[name]
    sections = [opening]
    rests = {}
    for name, text in texts.items():
        if _length(text) > shares[name]:
            head = _head(text, shares[name] - len(_CUT))
            rests[name] = text[len(head) :].lstrip()
            text = head + _CUT
        sections.append(f"# {name}\n\n{text}")
    sections += [f"# {name}, continued\n\n{rest}" for name, rest in rests.items()]
    return Instructions("\n\n".join(filter(None, sections)), tuple(rests))


def _head(text: str, room: int) -> str:
    """Returns a start of the text that fits, and that ends with a line, a sentence or a word if it can."""
    head = text[: max(room, 0)]
    while head and _length(head) > room:
        head = head[:-1]
    for boundary in ("\n", ". ", " "):
        end = head.rfind(boundary)
        if end > len(head) * 0.7:
            return head[: end + 1].rstrip()
    return head
