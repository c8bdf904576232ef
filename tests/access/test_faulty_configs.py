"""Whatever the slip in a saved config, the rest of the file still takes rights away, and gives none."""

import copy
import json
import queue

import pytest
import yaml

from requisite_hub import Hub
from requisite_hub.hub import reloading
from tests.support.hubs import server
from tests.support.mounted import host_of, mounted

GOOD = {
    "mcpServers": {"a": server("a"), "b": server("b")},
    "profiles": {"p": {"deny": ["a_sleep"]}, "q": {"deny": ["a_count"]}},
    "auth": {
        "tokens": {
            name: {"token": f"token-of-{name}", "profile": p} for name, p in zip(("ada", "bob"), "pq", strict=True)
        }
    },
    "limits": {"timeout": 30},
}
EDITS = {
    "token": lambda config: config["auth"]["tokens"].pop("ada"),
    "deny": lambda config: config["profiles"]["p"]["deny"].append("a_echo"),
    "server": lambda config: config["mcpServers"].pop("a"),
    "quota": lambda config: config.update(quotas={"callers": {"ada": 1}}),
    "nothing": lambda config: None,
}
SLIPS = [
    ("yaml", "timeout: 30", "timeout: soon"),
    ("yaml", "timeout: 30", "timeout: [30"),
    ("yaml", "limits:", "limits: {}\nlimits:"),
    ("yaml", "token: token-of-bob", 'token: "token-of-bob'),
    ("json", '"timeout": 30', '"timeout": 30 "depth": 3'),
    ("json", '"token-of-bob",', '"token-of-bob"'),
]


@pytest.mark.parametrize(
    ("form", "right", "wrong"),
    [SLIPS[3], *(pytest.param(*slip, marks=pytest.mark.slow) for slip in SLIPS[:3] + SLIPS[4:])],
)
def test_a_slip_keeps_no_right_alive_and_takes_no_other(tmp_path, monkeypatch, form, right, wrong):
    monkeypatch.setattr(reloading, "_INTERVAL", 0.005)
    path, reloads = tmp_path / f"hub.{form}", queue.Queue()

    def save(config, *slip):
        text = yaml.safe_dump(config, sort_keys=False) if form == "yaml" else json.dumps(config, indent=2)
        (tmp_path / "draft").write_text(text.replace(*slip) if slip else text)
        (tmp_path / "draft").replace(path)

    def is_served(name, tool):
        host = host_of(web, f"token-of-{name}")
        message = host.message("tools/call", name=tool, arguments={"text": "came through"})
        return all("came through" in str(host.send(message).text) for _ in range(2))

    save(GOOD)
    with Hub(path) as hub, mounted(hub) as web:
        hub.events.subscribe(reloads.put, "config")
        for what, edit in EDITS.items():
            edit(config := copy.deepcopy(GOOD))
            save(config, right, wrong)
            assert reloads.get(timeout=60).data["problem"]
            assert (is_served("ada", "a_echo"), is_served("bob", "b_echo")) == (what == "nothing", True), what
            save(GOOD)
            assert not reloads.get(timeout=60).data["problem"]
