"""A run waits for an approval while no hub is up, and goes on without paying its model again."""

from requisite_hub import Agent, Hub, Permission, tool
from requisite_hub.testing import ScriptedModel, call


@tool(permission=Permission.DANGEROUS)
def refund(order: int) -> str:
    """Pay an order back."""
    return f"Refunded order {order}."


def clerk() -> Agent:
    model = ScriptedModel(call("refund", order=7), "{result}", cost_usd=0.01)
    return Agent("clerk", model=model, tools=[refund], durable=True)


with Hub() as hub:
    paused = hub.add(clerk()).run("Refund order 7.")
    print(paused.content)

with Hub() as hub:  # This could be days later, in another process.
    hub.add(clerk())
    hub.runs.approve(paused.run_id)
    print(hub.runs.result(paused.run_id).content)
    for step in hub.runs.show(paused.run_id)["steps"]:
        print(f"  {step['kind']:6} {step['name']:9} ${step['cost_usd'] or 0:.2f}")
