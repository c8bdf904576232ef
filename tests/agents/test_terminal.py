"""`chat` and `run`."""

import asyncio
import json
import os
import pty
import select
import signal
import subprocess
import sys
import threading

import pytest

from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel
from tests.support.hubs import HUB, cli, running, server, write_config

MODULE = """
import asyncio
from requisite_hub import Agent, Permission, ToolContext, tool
from requisite_hub.testing import ScriptedModel, call

async def answer(request):
    asked = [message.content for message in request.messages if message.role == "user"]
    if asked[-1] == "hang":
        print("hanging", flush=True)
        await asyncio.sleep(600)
    if asked[-1] == "ask":
        return call("age")
    return [call("wipe"), call("wipe")] if asked[-1] == "wipe" else "heard " + "+".join(asked)

def age(context: ToolContext):
    return context.ask("How old?", {"type": "object", "properties": {"years": {"type": "integer"}}})

def setup(hub):
    hub.add(tool(lambda: "wiped\\x1b[2J", name="wipe", permission=Permission.DANGEROUS))
    hub.add(Agent("a", model=ScriptedModel(answer, "then {result}"), requires=["wipe"], tools=[age]))
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "more.py").write_text(MODULE)
    return write_config(tmp_path, modules=["more.py"])


@pytest.mark.slow
def test_run_and_chat_answer_once_and_share_a_named_session(config):
    first = json.loads(cli("run", "a", "-", "--session", "s", "--json", "--config", config, input="one").stdout)
    assert (first["content"], first["usage"]["input_tokens"], first["trace"][1]["kind"]) == ("heard one", 10, "model")
    assert cli("chat", "--agent", "a", "--session", "s", "--config", config, input="two").stdout == "heard one+two\n"
    unknown = cli("run", "aa", "x", "--config", config)
    assert unknown.returncode == 1 and "Did you mean 'a'?" in unknown.stderr


def test_chat_shows_calls_on_stderr_and_denies_with_nobody_there(config):
    done = cli("chat", "--agent", "a", "wipe", "--config", config)
    assert "needs a person's approval" in done.stdout and "→ wipe {}" in done.stderr and "→" not in done.stdout


def test_call_asks_about_the_source_and_the_arguments_that_it_would_get(tmp_path):
    source = {"tool": "a.echo", "args": {"text": "really {word}"}}
    config = write_config(
        tmp_path,
        mcpServers={"a": server("a")},
        capabilities={"say": {"sources": [source]}},
        profiles={"careful": {"approve": ["say"]}},
    )
    command = [*HUB, "call", "say", "word=hi", "--profile", "careful", "--config", config]
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    done = subprocess.run(command, stdin=theirs, capture_output=True, text=True, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 1
    assert 'say at a.echo with these arguments?\n{"text":"really hi"}' in done.stderr


@pytest.mark.slow
def test_ctrl_c_ends_a_run_that_got_going_before_its_caller_began_to_wait():
    begun, ended = threading.Event(), threading.Event()

    async def hang(request):
        begun.set()
        try:
            await asyncio.sleep(30)
        finally:
            ended.set()

    def as_on_a_busy_machine(frame, event, _):
        if event == "return" and frame.f_code.co_filename.endswith("portal.py") and begun.wait(1):
            raise KeyboardInterrupt

    agent = Agent("a", model=ScriptedModel("Warm.", hang, once=True))
    agent.run("x")
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(as_on_a_busy_machine)  # Raising removes it.
        agent.run("x")
    assert ended.wait(10)


def test_chat_at_a_terminal(config):
    ours, theirs = pty.openpty()

    def expect(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 1)
        return seen.decode()

    def say(line, prompt="> "):
        expect(prompt)
        os.write(ours, f"{line}\n".encode())

    with running(
        [*HUB, "chat", "--agent", "a", "--config", config], stdin=theirs, stdout=theirs, stderr=theirs
    ) as chat:
        say("one")
        expect("heard one")
        say("wipe")
        say("a", "in this run: ")
        shown = expect("20 tokens in")
        assert "Allow" not in shown and "then wiped\\x1b[2J" in shown and "\x1b[2J" not in shown
        say("hang")
        expect("hanging")
        chat.send_signal(signal.SIGINT)
        say("wipe")
        expect("in this run: ")
        chat.send_signal(signal.SIGINT)
        say("two")
        expect("heard one+wipe+wipe+two")
        say("/tools")
        expect("wipe")
        say("/clear")
        say("three")
        expect("heard three")
        say("ask")
        say("36", "years (integer): ")
        expect('then {"years":36}')
        say("/exit")
        assert chat.wait(30) == 0
    os.close(ours)
    os.close(theirs)
