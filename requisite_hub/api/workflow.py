from requisite_hub.api.default import OnDefaultHub
from requisite_hub.workflows import graph, workflow


class Workflow(OnDefaultHub, workflow.Workflow):
    """Steps composed into one run. It runs on the hub that it was added to, or else on a default one."""


class Graph(OnDefaultHub, graph.Graph):
    """Nodes over shared state. It runs on the hub that it was added to, or else on a default one."""
