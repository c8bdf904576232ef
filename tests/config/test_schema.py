import json
from pathlib import Path

import jsonschema_rs
import pytest

from requisite_hub.config.document import ConfigDocument
from tests.support.host_files import command

ROOT = Path(__file__).parents[2]


@pytest.fixture
def schema():
    return json.loads(command("schema"))


def test_the_committed_copy_is_current(schema):
    committed = json.loads((ROOT / "docs/hub.schema.json").read_text())
    assert committed == schema, "Run: requisite-hub schema > docs/hub.schema.json"


def test_it_takes_what_the_hub_takes(schema):
    short = {"import": "cursor", "agents": None, "mcpServers": {"a": {"command": "a", "args": [1], "deny": "x"}}}
    for config in (
        ConfigDocument.read(ROOT / "examples/hub.yaml").data,
        short,
        {"capabilities": {"w": {"sources": "a.b"}}},
    ):
        jsonschema_rs.validate(schema, config)


@pytest.mark.parametrize("config", [{"capabilities": {"w": {"sorces": []}}}, {"mcpServers": {"a": {"timeout": "x"}}}])
def test_it_refuses_slips(schema, config):
    assert not jsonschema_rs.is_valid(schema, config)


def test_keys_carry_their_documentation(schema):
    assert "setup(hub)" in schema["properties"]["modules"]["description"]
