"""Follow what a hub does: an agent's steps, a failover, and the final answer."""

from requisite_hub import Agent, Hub, Permission, ToolError
from requisite_hub.testing import ScriptedModel, call

hub = Hub()


@hub.provides("forecast", priority=10, permission=Permission.READ_ONLY)
def own_station(city: str) -> str:
    """The weather in a city."""
    raise ToolError("The sensor is frozen.")


@hub.provides("forecast", permission=Permission.READ_ONLY)
def almanac(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


model = ScriptedModel(call("forecast", city="Oslo"), "{result}, so pack a coat.")
packer = hub.add(Agent("packer", model=model).requires("forecast"))

with hub, hub.events.stream("step", "failover", "call", "message") as events:
    packer.run("What do I pack for Oslo?")

for event in events:
    print(f"{event.kind:9}", *(event.data[key] for key in ("name", "source", "content") if event.data.get(key)))
