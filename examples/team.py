"""Teammates who write to each other's mailboxes. Scripted models stand in for real ones."""

from requisite_hub import Agent, Team
from requisite_hub.testing import ScriptedModel, call

asking = call("send_message", to="coder", text="Fix the date bug.")
lead = Agent("lead", model=ScriptedModel(asking, "Asked.", "Fixed and tested.", once=True))
coder = Agent("coder", model=ScriptedModel(call("send_message", to="tester", text="Try my fix."), "Sent."))
tester = Agent("tester", model=ScriptedModel("All tests pass."))

result = Team("crew").add(lead).add(coder).add(tester).run("Dates are a day off.")
for letter in result.output["mail"]:
    print(f"{letter['from']} to {letter['to']}: {letter['text']}")
print(result.content)
