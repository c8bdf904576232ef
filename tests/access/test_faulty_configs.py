"""Whatever the slip in a saved config, the rest of the file still takes rights away, and gives none."""

import copy
import json
import queue

import pytest
import yaml

from requisite_hub import Hub
from requisite_hub.hub import reloading
from tests.support.durable import serving
from tests.support.hubs import journal, server, until, write_config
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


def save_and_wait(hub, folder, config):
    with hub.events.stream("config") as reloads:
        write_config(folder, **config)
        return next(reloads).data["problem"]


@pytest.mark.parametrize(
    ("where", "value", "gone"),
    [
        ("mcpServers.a.mutating", ["echo"], {"a_echo"}),
        ("mcpServers.a.read_only", [], {"a_change"}),
        ("mcpServers.a.overrides", {"echo": {"args": {"text": "fixed"}}}, {"a_echo"}),
        ("mcpServers.calculator.builtin", "calculator", set()),
        ("mcpServers.fs.root", "inner", {"fs_edit", "fs_glob", "fs_grep", "fs_list", "fs_read", "fs_write"}),
        ("agents.clerk", None, {"clerk", "inner", "outer"}),
        ("agents.clerk.policy", "reader", {"clerk", "inner", "outer"}),
        ("profiles.careful", None, {"clerk", "inner", "outer"}),
        ("workflows.outer", None, {"outer"}),
    ],
)
def test_a_slip_keeps_nothing_that_an_edit_to_a_server_agent_or_workflow_takes(
    make_hub, tmp_path, monkeypatch, where, value, gone
):
    monkeypatch.setattr(reloading, "_INTERVAL", 0.005)
    config = {
        "mcpServers": {
            "a": server("a", settings={"read_only": ["change"]}),
            "fs": {"builtin": "filesystem", "root": "."},
            "calculator": {"builtin": "calculator"},
        },
        "profiles": {"reader": {"read_only": True}, "careful": {}},
        "agents": {"clerk": {"model": "ollama:none", "policy": "careful"}},
        "workflows": {"inner": {"steps": ["clerk"]}, "outer": {"steps": [{"workflow": "inner"}]}},
    }
    hub = make_hub(**config, profile="reader")

    def offered():
        return set(hub.requires().names)

    hub.status(wait=20)
    before = offered()
    *parents, key = where.split(".")
    entry = config
    for parent in parents:
        entry = entry[parent]
    entry.pop(key) if value is None else entry.update({key: value})
    assert save_and_wait(hub, tmp_path, config | {"limits": {"timeout": "soon"}})
    assert offered() == before - gone and bool(before & gone) == bool(gone)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"*": "admin"}, {"interns": "reader", "*": "admin"}),
        ({"interns": "reader", "*": "admin"}, {"interns": "nothing", "*": "admin"}),
        ({"all": "admin", "interns": "reader"}, {"interns": "reader", "all": "admin"}),
    ],
)
def test_a_slip_lets_no_demoted_user_fall_through_to_a_later_profile(make_hub, tmp_path, issuer, before, after):
    def config_with(profiles):
        oidc = {"issuer": issuer.url, "audience": "hub", "profiles": {"staff": "admin"} | profiles}
        return {"profiles": {"admin": {"admin": True}, "reader": {}, "nothing": {"allow": []}}, "auth": {"oidc": oidc}}

    with make_hub(**config_with(before)) as hub, mounted(hub) as web:
        assert save_and_wait(hub, tmp_path, config_with(after) | {"limits": {"timeout": "soon"}})
        hosts = [host_of(web, issuer.jwt(sub=groups[0], groups=groups)) for groups in (["staff"], ["interns", "all"])]
        assert [host.send(host.message("tools/list")).status_code for host in hosts] == [200, 403]


@pytest.mark.slow
@pytest.mark.parametrize("slip", [{}, {"limits": {"timeout": "soon"}}])
def test_a_schedule_gains_no_rights_when_its_callers_token_is_removed(make_hub, tmp_path, slip):
    job = {"durable": True, "steps": [{"call": "a_change"}], "schedule": {"cron": "* * * * * *", "caller": "ci"}}
    config = {
        "mcpServers": {"a": server("a", journal=tmp_path / "journal")},
        "profiles": {"reader": {"deny": ["a_change"]}},
        "workflows": {"job": job},
    }
    hub = serving(make_hub(**config, auth={"tokens": {"ci": {"token": "token-of-ci", "profile": "reader"}}}))
    until(lambda: hub.runs.list(status="failed"))
    save_and_wait(hub, tmp_path, config | {"auth": {"tokens": {}}} | slip)
    until(lambda: "'ci' has no token" in str(hub.status()))
    assert not journal(tmp_path / "journal", "change")


@pytest.mark.parametrize(
    ("old", "new", "gone"),
    [
        ('"save": {"sources": ["a.change"]}, ', "", {"save"}),
        ('["a.change"]', '[{"tool": "a.change", "args": {"text": "fixed"}}]', {"save"}),
        ('["a.change"]', '["a.change", "b.change"]', {"save", "b_change"}),
        ('"save": ', '"drop": {"sources": ["b.change"]}, "save": ', {"b_change"}),
        ('"keep": true', '"keep": false', {"say", "a_echo"}),
        ('"keep": true', '"keep": "perhaps"', set()),
        ("Says it.", "Repeats it.", set()),
        ('"steps": [', '"steps": [{"ask": "Sure?"}, ', {"job"}),
        ('"MODE": "write"', '"MODE": "read"', {"b_echo", "b_change"}),
        ('"import": ["host.json"]', '"import": []', {"c_echo"}),
        ('"c": ', '"d": ', {"c_echo"}),
        ('"disabledTools": []', '"disabledTools": ["echo"]', {"c_echo"}),
    ],
)
def test_a_slip_keeps_nothing_that_an_edit_to_a_capability_step_or_import_takes(tmp_path, monkeypatch, old, new, gone):
    monkeypatch.setattr(reloading, "_INTERVAL", 0.005)
    few = {"allow": ["echo", "change"]}
    config = {
        "import": ["host.json"],
        "mcpServers": {"a": server("a", settings=few), "b": server("b", settings=few | {"env": {"MODE": "write"}})},
        "capabilities": {
            "save": {"sources": ["a.change"]},
            "say": {"description": "Says it.", "sources": [{"tool": "a.echo", "keep": True}]},
        },
        "workflows": {"job": {"steps": [{"ask": "What now?"}]}},
        "limits": {"timeout": 30},
    }
    imported = {"mcpServers": {"c": server("c", settings={"allowedTools": ["echo"], "disabledTools": []})}}
    write_config(tmp_path, "host.json", **imported)
    with Hub(write_config(tmp_path, **config)) as hub:
        hub.status(wait=20)
        before = set(hub.requires().names)
        assert save_and_wait(hub, tmp_path, json.loads(json.dumps(config).replace(old, new)) | {"limits": "soon"})
        with hub.events.stream("config") as reloads:
            (tmp_path / "host.json").write_text(json.dumps(imported).replace(old, new))
            assert next(reloads).data["problem"]
        assert gone <= before and set(hub.requires().names) == before - gone
        write_config(tmp_path, "host.json", **imported)
        write_config(tmp_path, **config)
        until(lambda: set(hub.requires().names) == before)


@pytest.mark.parametrize(
    ("before", "after", "headers", "status"),
    [
        ({"auth": "none"}, {}, {"x-forwarded-for": "203.0.113.9"}, 401),
        ({"auth": "none"}, {"auth": {"tokens": {"ada": {"token": "token-of-ada"}}}}, {"via": "1.1 proxy"}, 401),
        ({"auth": "none"}, {"auth": "none"}, {"via": "1.1 proxy"}, 200),
        ({"auth": {"allowed_origins": ["https://a.example"]}}, {"auth": {}}, {"origin": "https://a.example"}, 403),
    ],
)
def test_a_slip_keeps_no_way_in_open(make_hub, tmp_path, before, after, headers, status):
    with make_hub(**before) as hub, mounted(hub) as web:
        host = host_of(web, **headers)
        assert host.send(host.message("tools/list")).status_code == 200
        assert save_and_wait(hub, tmp_path, after | {"limits": {"timeout": "soon"}})
        assert host.send(host.message("tools/list")).status_code == status
