"""`chat`."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli import asking
from requisite_hub.cli.common import config_option, examples, json_option, open_hub, plain, print_json, profile_option

if TYPE_CHECKING:
    from requisite_hub.agents.agent import Agent
    from requisite_hub.core.runs import RunResult
    from requisite_hub.hub.hub import Hub

session_option = click.option("--session", metavar="ID", help="Go on with the saved conversation of this name.")
_HELP = "/clear forgets the conversation, /tools lists the tools, /exit or Ctrl-D leaves. Ctrl-C stops an answer."
_SHOWN = 200
"""Characters shown of a call's arguments or result."""
_MOST_TOOLS = 100
"""With more than this many, the model searches for tools instead of being sent them all."""


def read_prompt(prompt: str) -> str:
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if prompt == "-" else prompt
    if not text.strip():
        raise click.UsageError("The prompt is empty. Give it as an argument, or on stdin.")
    return text


@click.command(epilog=examples("chat --model anthropic:claude-sonnet-5-6", 'chat --agent packer "Oslo, three days"'))
@click.argument("prompt", required=False)
@click.option("--agent", "name", metavar="NAME", help="Default: an agent that has all of the hub's tools.")
@click.option("--model", metavar="PROVIDER:MODEL", help="Default: the agent's, or $MODEL.")
@session_option
@config_option
@profile_option
@json_option
def chat(
    prompt: str | None,
    name: str | None,
    model: str | None,
    session: str | None,
    config: str | None,
    profile: str | None,
    as_json: bool,
) -> None:
    """Talk to an agent. With a PROMPT, or one piped in, answer it and exit."""
    if prompt is not None or not sys.stdin.isatty():
        prompt = read_prompt("-" if prompt is None else prompt)
    elif as_json:
        raise click.UsageError("--json needs a PROMPT.")
    with open_hub(config, profile, approve=asking.approve) as hub:
        agent = _agent(hub, name, model, saved=bool(session))
        if prompt is None:
            _converse(hub, agent, session or "terminal")
        elif as_json:
            print_json(agent.run(prompt, session_id=session).to_json())
        else:
            _answer(agent, prompt, session)


def _agent(hub: "Hub", name: str | None, model: str | None, *, saved: bool) -> "Agent":
    from requisite_hub.agents.agent import Agent

    if name:
        agent: Agent = hub.agents[name]
    else:
        count = len(hub.requires())
        agent = Agent("chat", requires=["*"] if count else [], search=count > _MOST_TOOLS, max_iterations=50)
        agent.binding = hub.binding
    memory = (agent.memory if agent.memory not in (None, "process") else "store") if saved else "process"
    agent = agent.clone(memory=memory, ask=agent.ask or (asking.fill_in if sys.stdin.isatty() else None))
    return agent.clone(model=model, provider=None) if model else agent


def _converse(hub: "Hub", agent: "Agent", session: str) -> None:
    from requisite_hub._runtime import portal
    from requisite_hub._runtime.redaction import redact
    from requisite_hub.errors import HubError

    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - gives `input` line editing and the arrow keys
    _note(_HELP)
    while True:
        try:
            line = input("> ").strip()
            if line in ("/exit", "/quit"):
                return
            if line == "/clear":
                agent.forget(session)
            elif line == "/tools":
                context = hub.binding.context().but(scope=agent.scope(hub.binding.runner))
                _note(", ".join(tool["name"] for tool in portal.run(hub.binding.runner.client.tools(context))))
            elif line.startswith("/") and line[1:].isalpha():
                _note(_HELP)
            elif line:
                _note(_spent(_answer(agent, line, session)))
        except EOFError:
            click.echo()
            return
        except KeyboardInterrupt:
            click.echo()
        except HubError as error:
            click.echo(f"Error: {plain(redact(str(error)))}", err=True)


def _answer(agent: "Agent", prompt: str, session: str | None) -> "RunResult":
    """Words go to stdout as they come, and calls to stderr."""
    from requisite_hub.agents import events

    result: Any = None
    spoken = mid_line = False
    stream: Any = agent.events(prompt, session_id=session)
    try:
        for event in stream:
            if isinstance(event, events.Text):
                click.echo(plain(event.text), nl=False)
                spoken = True
                mid_line = not event.text.endswith("\n")
            elif mid_line and not isinstance(event, events.Thinking):
                click.echo()
                mid_line = False
            if isinstance(event, events.ToolCalled):
                _note(f"→ {event.call.name} {_short(event.call.arguments)}")
            elif isinstance(event, events.ToolReturned):
                _note(f"{'✗' if event.result.is_error else '←'} {_short(event.result.content)}")
            elif isinstance(event, events.Compacted):
                _note(f"The history was compacted from about {event.before} to {event.after} tokens.")
            elif isinstance(event, events.Finished):
                result = event.result
    finally:
        stream.close()
        if mid_line:
            click.echo()
    if not spoken or result.status == "waiting":
        click.echo(plain(result.content))
    for remark in remarks_on(result):
        _note(remark)
    return result  # type: ignore[no-any-return]


def remarks_on(result: "RunResult") -> list[str]:
    """Returns what a person must know about an answer that is not all that it seems."""
    by_status = {
        "truncated": "The answer was cut off. Raise the agent's max_tokens.",
        "refused": "The model or its provider's filter declined to go on.",
        "waiting": f"Run {result.run_id} waits. Answer with `requisite-hub runs approve {result.run_id}` or `deny`.",
    }
    return [remark for remark in (result.caveat, by_status.get(result.status)) if remark]


def _spent(result: "RunResult") -> str:
    cost = "price not known" if result.cost_usd is None else f"${result.cost_usd:.4f}"
    return f"{result.usage.input_tokens} tokens in, {result.usage.output_tokens} out, {cost}"


def _short(text: str) -> str:
    return " ".join(text[:_SHOWN].split()) + ("…" if len(text) > _SHOWN else "")


def _note(text: str) -> None:
    from requisite_hub._runtime.redaction import redact

    click.secho(plain(redact(text)), dim=True, err=True)
