"""The tasks that callers have started over one old-era connection, whose messages come after the call has returned."""

from collections.abc import Callable

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.upstream.task_ids import public_id

RELATED_TASK = "io.modelcontextprotocol/related-task"
_KEPT = 10_000


class OldTasks:
    def __init__(self, server: str, secret: Callable[[], str]) -> None:
        self._server = server
        self._secret = secret
        self._requests: dict[str, int] = {}
        """For each task, the request that started it. That is also its progress token."""
        self._contexts: dict[int, CallContext] = {}

    def started(self, result: Result, request_id: int, context: CallContext) -> None:
        task = result.get("task")
        if not isinstance(task, dict) or "taskId" not in task:
            return
        self.forget(task["taskId"])
        self._requests[str(task["taskId"])] = request_id
        self._contexts[request_id] = context
        if len(self._requests) > _KEPT:
            self.forget(next(iter(self._requests)))

    def forget(self, task_id: object) -> None:
        self._contexts.pop(self._requests.pop(str(task_id), 0), None)

    def started_by(self, request_id: int) -> CallContext | None:
        return self._contexts.get(request_id)

    def owner(self, task_id: object) -> CallContext | None:
        """Returns the call that started a task."""
        return self._contexts.get(self._requests.get(str(task_id), 0))

    def _public_id(self, task_id: object) -> str | None:
        owner = self.owner(task_id)
        if owner is None or owner.polls_tasks:  # The hub waits for that one itself, so no host knows of it.
            return None
        return public_id(self._secret(), owner.caller.id, self._server, task_id)

    def with_public_id(self, params: Json) -> Json:
        """Returns a message's parameters, with the task that they relate to named as its host knows it."""
        meta = params.get("_meta")
        if not isinstance(meta, dict) or not isinstance(meta.get(RELATED_TASK), dict):
            return params
        meta = dict(meta)
        if public := self._public_id(meta.pop(RELATED_TASK).get("taskId")):
            meta[RELATED_TASK] = {"taskId": public}
        return {**params, "_meta": meta}

    def relay_status(self, params: Json) -> None:
        owner = self.owner(params.get("taskId"))
        if owner and (public := self._public_id(params["taskId"])):
            owner.host.notify("notifications/tasks/status", {**self.with_public_id(params), "taskId": public})
