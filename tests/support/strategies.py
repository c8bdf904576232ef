"""As a script: run a durable strategy in the working folder, and die by `kill -9` just after each write is made."""

import json
import os
import signal
import sys
from pathlib import Path

from requisite_hub import Agent, Ask, Hub, Permission, Team, Workflow, tool
from requisite_hub.testing import ScriptedModel, call

WRITES = {
    "parallel": ["a", "b"],
    "supervisor": ["a1", "b1", "a2"],
    "planner": ["a1", "b2", "a3"],
    "reflection": ["draft", "revision"],
    "team": ["a"],
}


@tool(permission=Permission.DANGEROUS)
def write(text: str) -> str:
    with Path("written").open("a") as file:
        print(text, file=file)
    os.kill(os.getpid(), signal.SIGKILL)


def look(text: str) -> str:
    return text


def worker(name, text):
    """`text` is a function of its prompt."""
    reads = [call("look", text="x"), call("look", text="y")]
    model = ScriptedModel(reads, lambda request: call("write", text=text(prompt_of(request))), "written")
    return Agent(name, model=model, tools=[write, tool(look, permission=Permission.READ_ONLY)])


def prompt_of(request):
    return [message for message in request.messages if message.role == "user"][-1].content


def saying(name, reply):
    return Agent(name, model=ScriptedModel(lambda request: reply(prompt_of(request))))


def delegate(prompt):
    rounds = {0: {"a": "a1", "b": "b1", "ask": "?"}, 3: {"a": "a2"}}
    tasks = rounds.get(prompt.count("Result:"))
    return json.dumps({"delegate": tasks}) if tasks else "over"


def plan(prompt):
    steps = [("a", "a1"), ("ask", "?"), ("b", "b2"), ("a", "a3")]
    return json.dumps([{"worker": name, "task": task} for name, task in steps]) if "Write a plan" in prompt else "over"


def build(strategy):
    flow = Workflow("job", durable=True)
    if strategy == "parallel":
        return flow.parallel().add(worker("a", lambda _: "a")).add(Ask("Well?")).add(worker("b", lambda _: "b"))
    if strategy == "reflection":
        writer = worker("a", lambda prompt: "revision" if "must change" in prompt else "draft")
        return flow.reflection(max_rounds=1).add(writer).add(Ask("Well?"))
    if strategy == "team":
        model = ScriptedModel(
            lambda request: "over" if "written" in prompt_of(request) else call("send_message", to="a", text="Go."),
            "sent",
        )
        return Team("job", durable=True).add(Agent("lead", model=model)).add(worker("a", lambda _: "a"))
    getattr(flow, strategy)().add(saying("lead", delegate if strategy == "supervisor" else plan))
    return flow.add(worker("a", lambda task: task[-2:])).add(worker("b", lambda task: task[-2:])).add(Ask("Well?"))


def main(strategy):
    with Hub() as hub:
        flow = hub.add(build(strategy))
        run = next((run["id"] for run in hub.runs.list()), None) or flow.run("go").run_id
        while (status := hub.runs.result(run).status) == "waiting":
            question = hub.runs.show(run)["waiting_for"][0]
            if question["kind"] == "outcome_unknown":
                hub.runs.deny(run, question=question["id"])
            else:
                hub.runs.approve(
                    run, {"answer": "more"} if question["kind"] == "question" else None, question=question["id"]
                )
        print(status, sum(step["skipped"] for step in hub.runs.show(run)["steps"]))


if __name__ == "__main__":
    main(sys.argv[1])
