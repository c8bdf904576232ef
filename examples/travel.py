"""The Python half of hub.yaml: two sources of weather, and two agents that run on a scripted model."""

import os
from pathlib import Path

from requisite_hub import Agent, Hub, Permission, tool
from requisite_hub.testing import ScriptedModel, call


@tool(permission=Permission.READ_ONLY, available=lambda: os.environ.get("STATION_ONLINE"))
def station(city: str) -> str:
    """A made-up reading from a weather station."""
    return f"{city}: 4 °C and sleet"


@tool(permission=Permission.READ_ONLY)
def almanac(place: str) -> dict[str, str]:
    """Made-up weather for the time of year."""
    return {"place": place, "summary": f"{place}: usually cool, with showers"}


def setup(hub: Hub) -> None:
    hub.add(station)
    hub.add(almanac)
    # With a key in .env, a name such as "anthropic:claude-sonnet-5-6" takes the place of each script.
    packing = ScriptedModel(
        lambda request: call("weather", city=request.messages[-1].content), "{result}. Pack a raincoat."
    )
    hub.add(Agent("packer", description="Says what to pack for a city.", model=packing, requires=["weather"]))
    hub.add(Agent("writer", description="Turns advice into a note.", model=ScriptedModel("Note to self. {result}")))


if __name__ == "__main__":
    with Hub.from_file(Path(__file__).with_name("hub.yaml")) as hub:
        print("weather is served by", hub.requires("weather").call("weather", city="Oslo").source)
        print(hub.workflows["trip"].run("Oslo").content)
