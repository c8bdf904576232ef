"""Relays the tasks of both eras. The id that a host gets is signed, and says whose task it is and where it runs."""

from typing import Protocol

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import MISSING_CAPABILITY, CallContext, Host
from requisite_hub.core.results import Result
from requisite_hub.errors import ProtocolError
from requisite_hub.policy.guard import Guard
from requisite_hub.serving.dispatch import needed
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.task_ids import place_of, public_id
from requisite_hub.upstream.tasks import RELATED_TASK
from requisite_hub.wire import protocol

_MOST_LISTED = 10_000


def require_tasks_extension(host: Host, what: str) -> None:
    """Refuses a new-era host that has not said that it knows of tasks."""
    if not host.has_extension(protocol.TASKS_EXTENSION):
        needs: Json = {"requiredCapabilities": {"extensions": {protocol.TASKS_EXTENSION: {}}}}
        raise ProtocolError(MISSING_CAPABILITY, f"{what} needs a client with the tasks extension.", needs)


class LocalTasks(Protocol):
    async def __call__(self, method: str, params: Json, context: CallContext) -> Result | None:
        """Answers `tasks/get`, `tasks/update` or `tasks/cancel` for an id that is no server's, if it has tasks."""


class Tasks:
    def __init__(self, guard: Guard, local: LocalTasks) -> None:
        self._guard = guard
        self._secret = guard.namespace.pool.environment.secret
        self._local = local
        """The hub's own tasks: its durable runs."""

    def adopt(self, result: Result, context: CallContext) -> None:
        """Gives the task in a server's result the id by which its host is to know it."""
        task = result.get("task") if result.is_complete else result.fields
        if isinstance(task, dict) and "taskId" in task:
            public = public_id(self._secret(), context.caller.id, result.server.name, Result(task).get("taskId"))
            task["taskId"] = public
            _relate(result, public)

    async def route(self, method: str, params: Json, context: CallContext) -> Result:
        if context.host.modern:
            require_tasks_extension(context.host, method)
        public = needed(params, "taskId")
        place = place_of(self._secret(), context.caller.id, public)
        if place is None and (own := await self._local(method, params, context)):
            return own
        server = next((server for server in self._guard.servers(context) if place and server.name == place[0]), None)
        if place is None or not isinstance(server, ExternalServer):
            raise ProtocolError(protocol.INVALID_PARAMS, "There is no such task.")
        result = await server.relay(method, {"taskId": place[1]}, context)
        if "taskId" in result.fields:
            result.fields["taskId"] = public
        _relate(result, public)
        return result

    async def list_tasks(self, params: Json, context: CallContext) -> Result:
        tasks: list[Json] = []
        for server in self._guard.servers(context):
            if isinstance(server, ExternalServer):
                tasks += await self._tasks_at(server, context.but(relay=None))
        return Result({"tasks": tasks})

    async def _tasks_at(self, server: ExternalServer, context: CallContext) -> list[Json]:
        """On a connection that callers share, only the tasks that this caller was seen to start are theirs."""
        link = server.links.own(context)
        connection = link.instance.connection
        if connection is None or "list" not in (connection.offers("tasks") or ()):
            return []
        listed: list[Json] = []
        page: Json = {}
        while len(listed) < _MOST_LISTED:
            result = await server.relay("tasks/list", dict(page), context)
            listed += result.get("tasks", [])
            if not result.get("tasks") or not (cursor := result.get("nextCursor")):
                break
            page = {"cursor": cursor}
        caller = context.caller.id
        secret = self._secret()
        tasks = []
        for task in listed:
            owner = connection.questions.tasks.owner(task["taskId"])
            if (owner.caller.id if owner else link.caller.id) == caller:
                tasks.append({**task, "taskId": public_id(secret, caller, server.name, task["taskId"])})
        return tasks


def _relate(result: Result, public: str) -> None:
    if RELATED_TASK in result.meta:
        result.note(RELATED_TASK, {"taskId": public})
