"""An agent that is shown three tools, and finds the one it needs among the rest."""

from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel, call

model = ScriptedModel(
    call("hub_search", query="calculate an expression", limit=1),
    lambda request: f"I was shown {[tool['name'] for tool in request.tools]} and found {request.messages[-1].content}",
)
agent = Agent("finder", model=model, search=True).requires("calculator", "filesystem")
print(agent.run("What could work out 6 * 7?").content)
