"""The errors of workflows. Stored runs name them by this module."""

from requisite_hub.core.workflow_error import WorkflowError as WorkflowError
