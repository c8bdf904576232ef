"""Draws a graph as a Mermaid flowchart."""

import re

from requisite_hub.workflows.layout import END, START, Layout
from requisite_hub.workflows.nodes import OwnNode
from requisite_hub.workflows.steps import Ask


def draw(layout: Layout) -> str:
    """Plain edges are solid, conditional ones dotted and joins thick. A pause is a hexagon."""
    ids = {START: "START", END: "END"} | {name: f"n{index}" for index, name in enumerate(layout.nodes)}
    lines = ["START([start])"]
    for name, node in layout.nodes.items():
        asks = len(node.steps) == 1 and isinstance(node.steps[0], Ask)
        lines.append(ids[name] + ("{{%s}}" if asks else "[%s]") % _label(name))
        for index, helper in enumerate(node.helpers if isinstance(node, OwnNode) else ()):
            lines.append(f"{ids[name]} <-.-> {ids[name]}h{index}[{_label(helper)}]")
    lines.append('END(["end"])')
    for source, targets in layout.edges.items():
        lines += [f"{ids[source]} --> {ids[target]}" for target in dict.fromkeys(targets)]
    for join in layout.joins:
        lines += sorted(f"{ids[source]} ==> {ids[join.target]}" for source in join.sources)
    for source, routes in layout.routes.items():
        for label, chosen in (item for route in routes for item in route.targets.items()):
            shown = "" if (label,) == chosen else f"|{_label(str(label))}|"
            lines += [f"{ids[source]} -.->{shown} {ids[target]}" for target in chosen]
    return "\n    ".join(["flowchart TD", *lines])


def _label(text: str) -> str:
    """A name stays text, whatever it holds."""
    return '"' + (re.sub(r"[^\w .,/-]", lambda found: f"#{ord(found[0])};", text) or " ") + '"'
