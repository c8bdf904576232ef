"""The main job: a published agent keeps answering while its preferred weather server dies and comes back."""

import os
import signal

import pytest

from tests.support.hubs import auntil, host, journal, server, text_of, write_config

AGENT = """
from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel, call

def setup(hub):
    hub.add(Agent("packer", model=ScriptedModel(call("weather", city="Oslo"), "{result}"), requires=["weather"]))
"""


def shaped(tool, argument):
    return {
        tool: {"inputSchema": {"type": "object", "properties": {argument: {}}}, "annotations": {"readOnlyHint": True}}
    }


@pytest.mark.anyio
async def test_the_agent_outlasts_its_preferred_server(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    servers = {
        "acme": server(
            "acme", tools=shaped("get_forecast", "city"), journal=tmp_path / "journal", refuse_if=tmp_path / "off"
        ),
        "meteo": server("meteo", tools=shaped("current", "location")),
    }
    sources = [
        {"tool": "acme.get_forecast", "priority": 10, "result": "join(' for ', [server, arguments.city])"},
        {
            "tool": "meteo.current",
            "args": {"location": "{city}"},
            "result": "join(' for ', [server, arguments.location])",
        },
    ]
    weather = {"input": {"city": "string"}, "sources": sources}
    async with host(
        write_config(tmp_path, modules=["agent.py"], mcpServers=servers, capabilities={"weather": weather})
    ) as client:

        async def says(answer):
            return answer == text_of(
                await client.call_tool("packer", {"prompt": "What do I pack?", "conversation": "trip"})
            )

        assert await says("acme for Oslo")
        (tmp_path / "off").touch()
        os.kill(int(journal(tmp_path / "journal", "start")[0].split()[1]), signal.SIGKILL)
        assert await says("meteo for Oslo")
        (tmp_path / "off").unlink()
        await auntil(lambda: says("acme for Oslo"))
