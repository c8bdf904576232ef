"""Ask for "forecast", and let the hub pick the best source that works, on every call."""

from requisite_hub import Hub, Permission

hub = Hub()
online = True


@hub.provides("forecast", priority=10, available=lambda: online, permission=Permission.READ_ONLY)
def station(city: str) -> str:
    """The weather in a city."""
    return f"14 degrees in {city} right now"


@hub.provides("forecast", permission=Permission.READ_ONLY)
def almanac(city: str) -> str:
    return f"Usually mild in {city}"


tools = hub.requires("forecast")
for online in (True, False, True):  # noqa: B007 - the station reads it
    result = tools.call("forecast", city="Oslo")
    print(f"{result.source}: {result.text}")
