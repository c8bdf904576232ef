"""What an engine must do to walk a graph."""

from typing import Protocol

from requisite_hub.workflows.execution import Execution
from requisite_hub.workflows.layout import Layout


class Engine(Protocol):
    """What the entry points `requisite_hub.engines` name. One is made for each graph, and serves all its runs."""

    def __init__(self, layout: Layout) -> None: ...

    async def run(self, execution: Execution) -> None:
        """After `begin`, round by round: `visit` all the nodes that are due, side by side, and `merge` the visits."""
