"""Relays the tasks of both eras. The id that a host gets is sealed, and says whose task it is and where it runs."""

from typing import Protocol

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.seal import Seal
from requisite_hub.core.context import MISSING_CAPABILITY, CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import ProtocolError
from requisite_hub.policy.guard import Guard
from requisite_hub.serving.dispatch import REQUEST_ID, needed
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.wire import protocol

_RELATED = "io.modelcontextprotocol/related-task"


class LocalTasks(Protocol):
    async def __call__(self, method: str, params: Json, context: CallContext) -> Result | None:
        """Answers `tasks/get`, `tasks/update` or `tasks/cancel` for an id that is no server's, if it has tasks."""


class Tasks:
    def __init__(self, seal: Seal, guard: Guard, local: LocalTasks) -> None:
        self._seal = seal
        self._guard = guard
        self._local = local
        """The hub's own tasks: its durable runs."""

    def adopt(self, result: Result, context: CallContext) -> None:
        task = result.get("task") if result.is_complete else result.fields
        if isinstance(task, dict) and "taskId" in task:
            task["taskId"] = self._sealed(result.server, Result(task).get("taskId"), context)

    def _sealed(self, server: ExternalServer, task_id: str, context: CallContext) -> str:
        return self._seal.close({"server": server.name, "task": task_id}, "task", context.caller.id)

    async def route(self, method: str, params: Json, context: CallContext) -> Result:
        if context.host.modern and not context.host.has_extension(protocol.TASKS_EXTENSION):
            needs: Json = {"requiredCapabilities": {"extensions": {protocol.TASKS_EXTENSION: {}}}}
            raise ProtocolError(MISSING_CAPABILITY, f"{method} needs a client with the tasks extension.", needs)
        sealed = needed(params, "taskId")
        place = self._seal.open(sealed, "task", context.caller.id)
        if place is None:
            asked = {key: item for key, item in params.items() if key != REQUEST_ID}
            if own := await self._local(method, asked, context):
                return own
        server = next((s for s in self._guard.servers(context) if place and s.name == place["server"]), None)
        if place is None or not isinstance(server, ExternalServer):
            raise ProtocolError(protocol.INVALID_PARAMS, "There is no such task.")
        result = await server.relay(method, {"taskId": place["task"]}, context)
        if "taskId" in result.fields:
            result.fields["taskId"] = sealed
        return result.note(_RELATED, {"taskId": sealed}) if _RELATED in result.meta else result

    async def list_tasks(self, params: Json, context: CallContext) -> Result:
        """A connection that callers share cannot say whose each task is, so its tasks are left out."""
        tasks: list[Json] = []
        for server in self._guard.servers(context):
            if isinstance(server, ExternalServer) and server.link(context).caller.id == context.caller.id:
                connection, page = server.link(context).instance.connection, dict[str, object]()
                while connection and "list" in (connection.offers("tasks") or ()) and len(tasks) < 10_000:
                    result = await server.relay("tasks/list", dict(page), context.but(relay=None))
                    listed = result.get("tasks", [])
                    tasks += [{**task, "taskId": self._sealed(server, task["taskId"], context)} for task in listed]
                    if not listed or not (cursor := result.get("nextCursor")):
                        break
                    page = {"cursor": cursor}
        return Result({"tasks": tasks})
