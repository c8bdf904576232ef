"""A config module with the tools that the conformance suite's tasks scenarios call. Each task is a durable run."""

import asyncio
import json

from requisite_hub import Permission, ToolError, Workflow
from requisite_hub.core.context import MISSING_CAPABILITY
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ProtocolError
from requisite_hub.wire.protocol import TASKS_EXTENSION
from requisite_hub.workflows.steps import Ask


class Front(Tool):
    """Gives a durable tool the suite's arguments. The hub itself never insists on tasks, or asks before a run."""

    def __init__(self, hub, runnable, *, insists=False, asks=False):
        self.definition = {"name": runnable.name, "inputSchema": {"type": "object"}}
        self._durable, self._insists, self._asks = hub.engine.runner.as_tool(runnable), insists, asks

    async def call(self, arguments, context):
        if self._insists and TASKS_EXTENSION not in context.host.capabilities.get("extensions", ()):
            needs = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
            raise ProtocolError(MISSING_CAPABILITY, "This tool needs tasks.", needs)
        if self._asks:
            form = {
                "message": "Name?",
                "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
            }
            arguments = (await context.ask("elicitation/create", form))["content"]
        return await self._durable.call({"prompt": json.dumps(arguments)}, context)


class Panic(Runnable):
    name, kind, durable = "protocol_error_job", "workflow", True
    _scope = None

    def scope(self, runner):
        return self._scope

    def tool_definition(self):
        return {"name": self.name, "inputSchema": {"type": "object"}}

    def read_call(self, arguments, meta):
        return arguments["prompt"], {}

    async def execute(self, prompt, run, **options):
        raise RuntimeError("a fault that nothing expects")


def greet(name: str) -> str:
    return f"Hello, {name}!"


async def compute(text):
    await asyncio.sleep(json.loads(text)["seconds"])
    return "computed"


async def fail(text):
    await asyncio.sleep(1)
    raise ToolError("it failed")


def setup(hub):
    def flow(name, *steps):
        workflow = Workflow(name, durable=True)
        for step in steps:
            workflow.add(step, permission=None if isinstance(step, Ask) else Permission.READ_ONLY)
        return workflow

    confirm = {"confirm": "boolean", "name": "string?"}
    hub.add(greet)
    hub.add(Front(hub, flow("slow_compute", compute)))
    hub.add(Front(hub, flow("failing_job", fail), insists=True))
    hub.add(Front(hub, Panic()))
    hub.add(Front(hub, flow("confirm_delete", Ask("Delete?", confirm))))
    hub.add(Front(hub, flow("multi_input", Ask("One?", confirm), Ask("Two?", confirm)).parallel()))
    hub.add(Front(hub, flow("test_tool_with_task", lambda text: text), asks=True))
