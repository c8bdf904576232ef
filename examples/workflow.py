"""A supervisor hands work to two agents, and the workflow draws itself. Scripted models stand in for real ones."""

from requisite_hub import Agent, Workflow
from requisite_hub.testing import ScriptedModel

orders = '{"delegate": {"scout": "Find the venue.", "clerk": "Find the price."}}'
lead = Agent("lead", model=ScriptedModel(orders, "The old mill, for 400 a day.", once=True))
scout = Agent("scout", model=ScriptedModel("The old mill."), description="Finds places.")
clerk = Agent("clerk", model=ScriptedModel("400 a day."), description="Finds prices.")

report = Workflow("report").supervisor().add(lead).add(scout).add(clerk)
print(report.run("Where shall we meet?").content)
print(report.to_mermaid())
