from requisite_hub.api.default import OnDefaultHub
from requisite_hub.workflows import workflow


class Workflow(OnDefaultHub, workflow.Workflow):
    """Steps composed into one run. It runs on the hub that it was added to, or else on a default one."""
