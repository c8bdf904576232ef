from requisite_hub.core.errors import HubError


class WorkflowError(HubError):
    """A step of a workflow failed, or was given something that it cannot use."""
