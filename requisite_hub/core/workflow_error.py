"""`WorkflowError`, whose public home is `workflows.errors`. It lies here so that `AnswerError` can derive from it."""

from requisite_hub.errors import HubError


class WorkflowError(HubError):
    """A step of a workflow failed, or was given something that it cannot use."""
