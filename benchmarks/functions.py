"""Python tools that both the hub and FastMCP serve."""


def plain(text: str) -> str:
    """Return the text."""
    return text


async def awaited(text: str) -> str:
    """Return the text."""
    return text


def setup(hub):
    hub.add(plain)
    hub.add(awaited)
