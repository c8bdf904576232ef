"""Plan and execute: one model call writes the steps, workers take them in order, and a last call gives the answer."""

import re
from collections.abc import Awaitable, Callable, Mapping

from requisite_hub._runtime.codec import decode, to_text
from requisite_hub.errors import HubError, did_you_mean

_PLAN = """Write a plan for the task below, in at most {max_steps} steps. Do not carry it out.
Each step goes to one of these workers:
{workers}

Reply with JSON alone: {{"steps": [{{"worker": "NAME", "task": "what to do"}}]}}

Task: {task}"""


class PlanError(HubError):
    """The planner wrote no plan that can be followed, even when told what was wrong."""


async def plan_and_execute(
    task: str,
    *,
    plan: Callable[[str, str], Awaitable[str]],
    workers: Mapping[str, str],
    work: Callable[[str, str, str], Awaitable[str]],
    max_steps: int,
) -> str:
    """`plan(prompt, key)` asks the planner and `work(worker, prompt, key)` a worker. Each key is used once."""
    listed = "\n".join(f"- {name}: {description}".removesuffix(": ") for name, description in workers.items())
    asking = _PLAN.format(max_steps=max_steps, workers=listed, task=task)
    written = await plan(asking, "plan")
    try:
        steps = _read(written, workers, max_steps)
    except ValueError as fault:
        written = await plan(f"{asking}\n\nYou replied:\n{written}\n\nThat will not do: {fault}", "plan-again")
        try:
            steps = _read(written, workers, max_steps)
        except ValueError as error:
            raise PlanError(f"The planner's second plan will not do either: {error} Try a stronger model.") from error
    done = ""
    for number, (worker, step) in enumerate(steps, 1):
        prompt = f"The whole task: {task}\n\n{done}Do only this step now: {step}"
        done += f"Step {number}: {step}\nResult: {await work(worker, prompt, f'step-{number}')}\n\n"
    return await plan(f"The task: {task}\n\n{done}Give the final answer to the task, from these results.", "answer")


def _read(written: str, workers: Mapping[str, str], max_steps: int) -> list[tuple[str, str]]:
    start = re.search(r"[\[{]", written)
    end = max(written.rfind("}"), written.rfind("]"))
    try:
        data = decode(written[start.start() if start else 0 : end + 1])
    except ValueError as error:
        raise ValueError("it is not JSON.") from error
    items = data.get("steps") if isinstance(data, dict) else data
    if not isinstance(items, list) or not 0 < len(items) <= max_steps:
        raise ValueError(f'"steps" must be a list of 1 to {max_steps} steps.')
    only = next(iter(workers)) if len(workers) == 1 else ""
    steps = []
    for item in items:
        step = item if isinstance(item, dict) else {"task": item}
        worker = only or str(step.get("worker"))
        if worker not in workers:
            raise ValueError(f"there is no worker '{worker}'.{did_you_mean(worker, workers)}")
        if not step.get("task"):
            raise ValueError('each step needs a "task".')
        steps.append((worker, to_text(step["task"])))
    return steps
