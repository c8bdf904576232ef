"""Each of these runs on the hub that it was added to or that its agents belong to, or else on a default one."""

from requisite_hub.api.default import OnDefaultHub
from requisite_hub.workflows import graph, workflow


class Workflow(OnDefaultHub, workflow.Workflow):
    """Steps composed into one run."""


class Graph(OnDefaultHub, graph.Graph):
    """Nodes over shared state."""
