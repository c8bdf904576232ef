"""Follow an agent's run as it happens, approve a dangerous call, and see what the run cost."""

from requisite_hub import Agent, Permission, tool
from requisite_hub.agents import events
from requisite_hub.testing import ScriptedModel, call


@tool(permission=Permission.READ_ONLY)
def price(hotel: str) -> int:
    """A night's price in euros."""
    return {"Grand": 240, "Fjord": 110}[hotel]


@tool(permission=Permission.DANGEROUS)
def book(hotel: str) -> str:
    """Book a room."""
    return f"a room at the {hotel}"


# With a key, write model="anthropic:claude-sonnet-5-6".
model = ScriptedModel(
    [call("price", hotel="Grand"), call("price", hotel="Fjord")],
    call("book", hotel="Fjord"),
    "You have {result}.",
    cost_usd=0.002,
)
agent = Agent(
    "booker",
    model=model,
    tools=[price, book],
    approve=lambda approval: approval.arguments["hotel"] == "Fjord",
    budget_usd=0.05,
)

for event in agent.events("Book the cheaper hotel."):
    match event:
        case events.ToolReturned(wanted, result):
            print(f"{wanted.name} {wanted.arguments} -> {result.content}")
        case events.Text(text):
            print(text, end="", flush=True)
        case events.Finished(result):
            print(f"\n{result.usage.total_tokens} tokens, ${result.cost_usd:.3f}")
