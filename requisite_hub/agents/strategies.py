"""How an agent spends its turns."""

from collections.abc import Awaitable, Callable

from requisite_hub.agents.history import transcript
from requisite_hub.agents.loop import Loop
from requisite_hub.agents.planning import plan_and_execute
from requisite_hub.models.messages import Message

Strategy = Callable[[Loop], Awaitable[str]]


async def react(loop: Loop) -> str:
    """Call tools until the model answers."""
    while not (step := await loop.turn()).done:
        pass
    return step.content


async def single_pass(loop: Loop) -> str:
    """One round of calls at most, and then the answer."""
    step = await loop.turn()
    return (step if step.done else await loop.turn(tools=False, counted=False)).content


async def plan(loop: Loop) -> str:
    """Write a plan, take each step of it with tools, and answer from the results."""
    tools = ", ".join(definition["name"] for definition in await loop.calls.tools()) or "none"

    async def planner(prompt: str, key: str) -> str:
        if key == "answer":
            with loop.detour(prompt, aloud=True):
                answer = (await loop.turn(tools=False)).content
            loop.add(Message.assistant(answer))
            return answer
        system = [message for message in loop.messages if message.role == "system"]
        earlier = transcript(loop.messages[len(system) : -1])
        return await loop.aside(*system, f"The conversation so far:\n{earlier}\n\n{prompt}" if earlier else prompt)

    async def work(_worker: str, prompt: str, _key: str) -> str:
        with loop.detour(prompt):
            while not (step := await loop.turn()).done:
                pass
        return loop.whole(step.response)

    workers = {loop.agent.name: f"You, with these tools: {tools}"}
    return await plan_and_execute(
        loop.prompt, plan=planner, workers=workers, work=work, max_steps=loop.agent.max_iterations
    )


STRATEGIES: dict[str, Strategy] = {"react": react, "single_pass": single_pass, "plan_and_execute": plan}
