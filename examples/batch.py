"""Read a list of documents side by side, and return a typed report."""

from pydantic import BaseModel

from requisite_hub import Agent, Call, Map, Permission, Workflow, tool
from requisite_hub.testing import ScriptedModel


class Job(BaseModel):
    folder: str


class Report(BaseModel):
    summaries: list[str]


@tool(permission=Permission.READ_ONLY)
def list_docs(folder: str) -> dict[str, list[str]]:
    return {"docs": [f"{folder}/{name}.md" for name in ("leave", "hours", "travel")]}


reader = Agent("reader", model=ScriptedModel("A summary of {result}"))
digest = (
    Workflow("digest", input=Job, output=Report)
    .add(Call(list_docs, folder="{folder}"), retries=3)
    .add(Map(reader, over="{list_docs.docs}", at_once=2))
    .add(str, prompt='{"summaries": {reader}}')
)
print(*digest.run(Job(folder="handbook")).output.summaries, sep="\n")
