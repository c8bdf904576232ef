"""The same few behaviours as an agent and as a workflow, each plain and durable. It is also a hub's module."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from requisite_hub import Agent, Ask, Call, Message, Permission, Response, ToolContext, Workflow, tool
from requisite_hub.testing import ScriptedModel, call


class Reply(BaseModel):
    text: str


@tool(permission=Permission.READ_ONLY)
def look(context: ToolContext) -> str:
    return f"in {context.session_id}"


@tool(permission=Permission.DANGEROUS)
def pay() -> str:
    return "paid"


@tool
def note(path: str) -> str:
    with Path(path).open("a") as file:
        file.write("x")
    return "noted"


def note_prompt(request):
    return call("note", path=request.messages[-1].content)


async def hang(request):
    Path(request.messages[-1].content).touch()
    await asyncio.Event().wait()


def confirming(name, **options):
    return Workflow(name, **options).add(Ask("Who is it for?")).add(lambda who: f"for {who}", name="say")


def agents(suffix, **options):
    def agent(name, *turns, **more):
        return Agent(f"{name}_{suffix}", model=ScriptedModel(*turns, cost_usd=0.5), **more, **options)

    return {
        "answers": agent("answers", call("look"), "Seen {result}.", tools=[look]),
        "typed": agent("typed", '{"text": "hi"}', output=Reply),
        "asks": agent("asks", call("confirm", prompt="x"), "{result}", tools=[confirming("confirm")]),
        "pays": agent("pays", call("pay"), "{result}", tools=[pay]),
        "notes": agent("notes", note_prompt, "{result}", tools=[note]),
        "hangs": agent("hangs", hang),
        "fails": agent("fails", call("look"), tools=[look]),
        "cut": agent("cut", Response(Message.assistant("Once up"), stop_reason="length")),
    }


def setup(hub):
    for form in ("plain", "durable"):
        durable = form == "durable"
        for agent in agents(f"agent_{form}", durable=durable).values():
            hub.add(agent)
        for name, agent in agents("member").items():
            output = Reply if name == "typed" else None
            hub.add(Workflow(f"{name}_workflow_{form}", durable=durable, output=output).add(agent))
        hub.add(confirming(f"asks_workflow_{form}", durable=durable))
        hub.add(Workflow(f"notes_workflow_{form}", durable=durable).add(Call(note)))
    hub.add(confirming("typed_and_waiting", durable=True, wait=0.1, output=Reply))
