"""Each caller has conversations of their own, even under the same id."""

from requisite_hub import Agent, Hub
from requisite_hub.agents.history import LastMessages
from requisite_hub.testing import ScriptedModel


def recount(request):
    return "You have said: " + ", ".join(message.content for message in request.messages if message.role == "user")


with Hub() as hub:
    hub.add(Agent("listener", model=ScriptedModel(recount), history=LastMessages(20)))
    for caller, text in [("ada", "tea"), ("bob", "coffee"), ("ada", "milk")]:
        print(f"{caller}: {hub.as_caller(caller).agents['listener'].run(text, session_id='order')}")
