"""An agent's turn on each adapter, beside pydantic-ai and the OpenAI Agents SDK, against a scripted model on loopback.

The scripted model's own time is in every figure. Neither peer speaks the Interactions API, so the Gemini adapter is
held against their figures on Chat Completions.
"""

import asyncio
import statistics
import sys
import time
from pathlib import Path

from benchmarks.harness import Row
from tests.support import model_servers
from tests.support.hubs import free_port, listening, running, until

TOOLS, PIECES = 46, 1000


def functions():
    async def echo(text: str) -> str:
        """Say it back."""
        return text

    def filler(number):
        async def search(query: str, limit: int = 10, labels: list[str] | None = None, archived: bool = False) -> str:
            """Search the records of one kind, newest first, and return the title and address of each."""
            return query

        search.__name__ = f"search_{number}"
        return search

    return [echo, *map(filler, range(TOOLS - 1))]


def exchanges(turns):
    return [
        (f"Question {n}: " + "what of this? " * 8, f"Answer {n}: " + "it is like that. " * 16) for n in range(turns)
    ]


def ours(url, wire):
    from requisite_hub import AI, Agent, Message

    priced = model_servers.provider(url, wire, priced_as="openai")
    agent = Agent("worker", model=AI("gpt-6-luna", **priced).model, tools=functions())

    def history(turns):
        return [m for asked, said in exchanges(turns) for m in (Message.user(asked), Message.assistant(said))]

    async def run(prompt, messages):
        return (await agent.arun(prompt, messages=messages)).content

    async def stream(prompt):
        return "".join([piece async for piece in agent.astream(prompt)])

    return history, run, stream


def pydantic_ai(url, wire):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if wire == "anthropic":
        model = AnthropicModel(
            "m", provider=AnthropicProvider(base_url=url, api_key="none"), settings={"max_tokens": 999}
        )
    else:
        kind = OpenAIResponsesModel if wire == "responses" else OpenAIChatModel
        model = kind("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="none"))
    agent = Agent(model, tools=functions())

    def history(turns):
        pairs = exchanges(turns)
        return [m for q, a in pairs for m in (ModelRequest([UserPromptPart(q)]), ModelResponse([TextPart(a)]))]

    async def run(prompt, messages):
        return (await agent.run(prompt, message_history=messages)).output

    async def stream(prompt):
        async with agent.run_stream(prompt) as result:
            return "".join([piece async for piece in result.stream_text(delta=True, debounce_by=None)])

    return history, run, stream


def openai_agents(url, wire):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    kind = agents.OpenAIResponsesModel if wire == "responses" else agents.OpenAIChatCompletionsModel
    model = kind("m", AsyncOpenAI(base_url=f"{url}/v1", api_key="none"))
    agent = agents.Agent("worker", model=model, tools=[agents.function_tool(each) for each in functions()])

    def history(turns):
        pairs = exchanges(turns)
        return [m for q, a in pairs for m in ({"role": "user", "content": q}, {"role": "assistant", "content": a})]

    async def run(prompt, messages):
        return (await agents.Runner.run(agent, [*messages, {"role": "user", "content": prompt}])).final_output

    async def stream(prompt):
        events = agents.Runner.run_streamed(agent, prompt).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return "".join(event.delta for event in raw if event.type == "response.output_text.delta")

    return history, run, stream


def jobs(subject):
    """By name: the job, how many turns it has, and the target."""
    history, run, stream = subject

    def turns(earlier, steps):
        messages, script = history(earlier), "\n".join(f'call echo {{"text": "step-{n + 1}"}}' for n in range(steps))

        async def job():
            assert await run(script, messages) == f"Heard: step-{steps}"

        return job, steps + 1, 4

    async def listen():
        assert (await stream(f"say {PIECES}")).count("word") == PIECES

    return {
        "turn, 10 turns of history": turns(10, 3),
        "turn, 1,000 turns of history": turns(1000, 1),
        f"stream of {PIECES:,} pieces": (listen, 1, 1),
    }


async def rows(url, rounds):
    made = []
    for wire in model_servers.WIRES:
        theirs = "chat" if wire == "gemini" else wire
        subjects = {"ours": jobs(ours(url, wire)), "pydantic-ai": jobs(pydantic_ai(url, theirs))}
        if wire != "anthropic":
            subjects["openai-agents"] = jobs(openai_agents(url, theirs))
        for what, (_, turns, target) in subjects["ours"].items():
            times = {name: [] for name in subjects}
            for _ in range(rounds * 4 if turns > 2 else rounds):  # In turns, so that a busy moment hits all alike.
                for name, each in subjects.items():
                    for _ in range(2):  # The second meets warm caches, as a run's later turns do.
                        started = time.perf_counter()
                        await each[what][0]()
                    times[name].append((time.perf_counter() - started) * 1000 / turns)
            figures = {name: statistics.median(taken) for name, taken in times.items()}
            made.append(Row(f"Agent {what}, {wire}", "ms", figures.pop("ours"), figures, target=target))
    return made


def measure(quick):
    port = free_port()
    with running([sys.executable, "-m", model_servers.__name__, port], cwd=Path(__file__).parents[1]):
        until(lambda: listening(port))
        yield from asyncio.run(rows(f"http://127.0.0.1:{port}", 2 if quick else 4))
