"""A yes covers what was shown, and only a clear yes from the right person counts."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import Agent, Ask, Decision, File, Hub, HubError, Map, Workflow, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import HUB, cli, journal, server, until, write_config
from tests.support.mounted import host_of, mounted
from tests.support.raw import raw_host
from tests.support.watching import records


@pytest.fixture
def config(tmp_path):
    servers = {name: server(name, journal=tmp_path / "journal") for name in ("staging", "prod")}
    sources = [{"tool": "staging.change", "keep": True}, {"tool": "prod.change", "args": {"text": "{text} cascade"}}]
    return {"mcpServers": servers, "capabilities": {"drop": {"sources": sources}}}


def made(tmp_path):
    return [
        f"{line.split()[0]} {line.split(maxsplit=4)[4]}" for line in journal(tmp_path / "journal", "call", "change")
    ]


def test_after_a_failover_the_new_source_and_its_arguments_are_asked_about(make_hub, tmp_path, config):
    config["mcpServers"]["staging"] = server("staging", refuse_if=tmp_path / "down")
    shown = []

    def approve(approval):
        shown.append((approval.source, approval.final_arguments))
        if approval.source == "staging.change":
            (tmp_path / "down").touch()
            hub.requires().call("staging_echo", then="die")
        return True

    hub = make_hub(**config, profiles={"p": {"approve": ["drop"]}}, profile="p", approve=approve)
    hub.status(wait=20)
    hub.requires().call("drop", text="orders")
    assert shown == [("staging.change", {"text": "orders"}), ("prod.change", {"text": "orders cascade"})]
    assert made(tmp_path) == ['prod {"text": "orders cascade"}']


def test_an_edit_that_points_a_server_elsewhere_is_asked_about_again(make_hub, tmp_path):
    def config_with(name):
        return {
            "mcpServers": {"db": server(name, journal=tmp_path / "journal")},
            "profiles": {"p": {"approve": ["db"]}},
        }

    def approve(approval):
        asked.append(approval.source)
        if len(asked) == 1:
            with hub.events.stream("config") as reloads:
                write_config(tmp_path, **config_with("prod"))
                next(reloads)
        return len(asked) == 1

    asked = []
    hub = make_hub(**config_with("staging"), profile="p", approve=approve)
    assert hub.requires().call("db_change").error_kind == "denied"
    assert (asked, made(tmp_path)) == (["db.change"] * 2, [])


@pytest.mark.parametrize("durable", [False, True])
def test_the_rest_of_the_run_covers_only_the_same_call(make_hub, config, durable):
    asked = []
    hub = make_hub(
        **config,
        profiles={"p": {"approve": ["drop"]}},
        profile="p",
        approve=lambda approval: asked.append(approval.arguments["text"]) or "run",
    )
    model = ScriptedModel(*(call("drop", text=table) for table in ("scratch", "scratch", "orders")), "done")
    assert hub.add(Agent("tidy", model=model, requires=["drop"], durable=durable)).run("go").content == "done"
    assert asked == ["scratch", "orders"]


@pytest.mark.parametrize(
    ("answer", "is_made"),
    [
        ({"action": "accept"}, True),
        ({"action": "accept", "content": {}}, True),
        ({"action": "accept", "content": {"approved": False}}, False),
        ({"action": "accept", "content": {"text": "something else"}}, False),
        ({"action": "accept", "content": False}, False),
        ({"action": "cancel"}, False),
    ],
)
def test_only_a_clear_yes_from_a_host_counts(tmp_path, answer, is_made):
    path = write_config(
        tmp_path, mcpServers={"a": server("a")}, profiles={"p": {"approve": ["a"]}}, audit={"path": "audit.jsonl"}
    )
    with raw_host(path, "stdio", "--profile", "p", capabilities={"elicitation": {}}) as host:
        host.send(host.message("tools/call", name="a_change", arguments={"text": "x"}))
        question = host.notice("elicitation/create")
        assert (
            question["params"]["message"] == 'Allow a call to a_change at a.change with these arguments?\n{"text":"x"}'
        )
        result = host.exchange({"jsonrpc": "2.0", "id": question["id"], "result": answer})["result"]
    assert (result["content"][0]["text"] == "changed by a") is is_made
    assert [(line["approved"], line["by"]) for line in records(tmp_path / "audit.jsonl", "approval")] == [
        (is_made, "local")
    ]


def test_a_server_that_demands_a_person_gets_one_where_the_host_cannot_see_the_call(make_hub):
    demanding = {"annotations": {"readOnlyHint": True}, "_meta": {"anthropic/requiresUserInteraction": True}}
    hub = make_hub(
        mcpServers={"a": server(tools={"grant": demanding})},
        profiles={"small": {"search": True}},
        approve=lambda approval: Decision(False, reason="Not on Fridays."),
    )
    assert not hub.requires().call("a_grant").is_error
    for wrapper in ("hub_call", "hub_read"):
        result = hub.as_caller("ada", profile="small").requires().call(wrapper, name="a_grant")
        assert result.error_kind == "denied" and result.text.endswith("Not on Fridays.")


def test_under_approved_by_a_plain_call_waits_for_a_second_pair_of_eyes(make_hub, tmp_path, config):
    profiles = {"staff": {"approve": ["drop"], "approved_by": "staff"}, "boss": {"admin": True}}
    config |= {"profiles": profiles, "audit": {"path": "audit.jsonl"}, "limits": {"question_timeout": 20}}
    hub = make_hub(**config, approve=lambda approval: True)
    ada, sam = (hub.as_caller(name, profile="staff") for name in ("ada", "sam"))
    with ThreadPoolExecutor(1) as thread, hub:
        calling = thread.submit(ada.requires().call, "drop", text="orders")
        [waiting] = until(lambda: sam.runs.list(status="waiting"))
        for other in (ada, hub, hub.as_caller("bea", profile="boss"), hub.as_caller("eve")):
            with pytest.raises(HubError):
                other.runs.approve(waiting["id"])
        assert made(tmp_path) == []
        sam.runs.approve(waiting["id"])
        assert calling.result().text == "changed by staging"
    assert [(line["caller"], line["by"]) for line in records(tmp_path / "audit.jsonl", "approval")] == [("ada", "sam")]


@pytest.mark.parametrize("part", ["arguments", "final_arguments"])
def test_a_yes_to_arguments_that_the_callback_has_changed_is_a_no(make_hub, part):
    paid = []

    def lower(approval):
        getattr(approval, part)["amount"] = 50
        return True

    hub = make_hub(profiles={"p": {"approve": ["refund"]}}, approve=lower)
    hub.add(tool(lambda amount: paid.append(amount), name="refund"))
    assert hub.as_caller("ada", profile="p").requires().call("refund", amount=500).error_kind == "denied"
    assert paid == []


def test_a_yes_to_a_run_covers_only_what_it_was_shown_to_start_from(make_hub):
    shown = []
    hub = make_hub(profiles={"p": {"approve": ["pay*"]}}, approve=lambda asked: shown.append(asked.message) or "run")
    pay = hub.add(Workflow("pay").add(str.strip))
    payer = hub.add(Agent("payer", model=ScriptedModel("Paid.")))

    def pay_all(_text):
        for amount in (5, 5, 5000):
            pay.run({"amount": amount, "to": "\u202ebob"})
            payer.run("Pay it.", files=[File.of_bytes(b"%PDF\xff" + bytes(amount), "application/pdf")])

    hub.add(Workflow("desk").add(pay_all))
    hub.as_caller("ada", profile="p").workflows["desk"].run("go")
    assert len(shown) == 4 and '{"amount":5000,"to":"\\u202ebob"}' in shown[2]


@pytest.mark.parametrize("edited", ["workflow", "builtin"])
def test_an_edit_to_a_workflow_or_a_builtin_is_asked_about_again(make_hub, tmp_path, config, edited):
    def config_with(name):
        (tmp_path / name).mkdir()
        config["mcpServers"]["fs"] = {"builtin": "filesystem", "root": name, "write": True}
        workflows = {"tidy": {"steps": [{"call": f"{name}_echo"}]}}
        return {"mcpServers": config["mcpServers"], "workflows": workflows, "profiles": profiles}

    def approve(approval):
        asked.append(approval.tool)
        if len(asked) == 1:
            with hub.events.stream("config") as reloads:
                write_config(tmp_path, **config_with("prod"))
                next(reloads)
        return len(asked) == 1

    asked, profiles = [], {"p": {"approve": ["tidy", "fs"]}}
    hub = make_hub(**config_with("staging"), profile="p", approve=approve)
    name, arguments = ("tidy", {"prompt": "x"}) if edited == "workflow" else ("fs_write", {"path": "n", "text": "x"})
    assert hub.requires().call(name, arguments).error_kind == "denied"
    assert asked == [name] * 2


def test_a_yes_lasts_through_a_new_era_servers_question_but_for_one_call(tmp_path):
    servers = {"a": server("a", era="new", asks=True, journal=tmp_path / "journal")}
    path = write_config(tmp_path, mcpServers=servers, profiles={"p": {}})
    asked = []
    with Hub(path, profile="p", approve=lambda one: asked.append(one) or len(asked) == 2) as hub, mounted(hub) as web:
        host = host_of(web)

        def answer(state):
            result = host.result("tools/call", name="a_change", arguments={"text": "x"}, requestState=state)
            return not result.get("isError")

        from_before_the_rule = host.call("a_change", text="x")["requestState"]
        with hub.events.stream("config") as reloads:
            write_config(tmp_path, mcpServers=servers, profiles={"p": {"approve": ["a"]}})
            next(reloads)
        assert not answer(from_before_the_rule)
        approved = host.call("a_change", text="x")["requestState"]
        assert [answer(approved), answer(approved)] == [True, False]
    assert (len(asked), len(made(tmp_path))) == (3, 1)


def test_under_approved_by_running_a_step_again_needs_another_yes(make_hub, tmp_path):
    hub = make_hub(
        mcpServers={"a": server("a", journal=tmp_path / "journal")},
        profiles={"customer": {"approve": ["a"], "approved_by": "staff"}, "staff": {}},
        workflows={"pay": {"durable": True, "steps": [{"call": "a_change", "args": {"then": "die"}}]}},
    )
    ada, sam = hub.as_caller("ada", profile="customer"), hub.as_caller("sam", profile="staff")
    run = ada.workflows["pay"].run("go").run_id
    sam.runs.approve(run)
    assert ada.runs.result(run).waiting_for[0].kind == "outcome_unknown"
    ada.runs.approve(run)
    assert (ada.runs.result(run).waiting_for[0].kind, len(made(tmp_path))) == ("approval", 1)
    sam.runs.approve(run)
    assert (ada.runs.result(run).waiting_for[0].kind, len(made(tmp_path))) == ("outcome_unknown", 2)


@pytest.mark.slow
@pytest.mark.parametrize("inner_is_durable", [False, True])
@pytest.mark.parametrize("route", ["resume", "callback"])
def test_a_false_to_another_hubs_approval_is_a_no(make_hub, tmp_path, inner_is_durable, route):
    inner = write_config(
        tmp_path,
        "inner.json",
        mcpServers={"a": server("a", journal=tmp_path / "journal")},
        profiles={"p": {"approve": ["a"]}},
        workflows={"pay": {"durable": inner_is_durable, "steps": [{"call": "a_change", "args": {"text": "{prompt}"}}]}},
    )
    entry = {"command": HUB[0], "args": [*HUB[1:], "serve", "--config", inner, "--profile", "p"], "inherit_env": True}
    hub = make_hub(mcpServers={"inner": entry})
    for answer in (False, True):
        model = ScriptedModel(call("inner_pay", prompt=str(answer)), "{result}")
        options = {"ask": lambda _, form, answer=answer: dict.fromkeys(form["properties"], answer)}
        options = options if route == "callback" else {"durable": True}
        result = hub.add(Agent(f"clerk{answer}", model=model, requires=["inner"], **options)).run("go")
        result = result if route == "callback" else result.resume(answer)
        assert (result.content == "changed by a") is answer
    assert made(tmp_path) == ['a {"text": "True"}']


@pytest.mark.parametrize("route", ["command", "python"])
def test_an_answer_from_a_process_that_runs_nothing_is_in_the_audit_log(tmp_path, route):
    job = {"durable": True, "steps": [{"ask": "Send it?", "fields": {"ok": "boolean"}}]}
    path = write_config(tmp_path, workflows={"job": job}, audit={"path": "audit.jsonl"})
    with Hub(path) as hub:
        run = hub.workflows["job"].run("go").run_id
    if route == "command":
        assert json.loads(cli("runs", "deny", run, "--json", "--config", path).stdout)["id"] == run
    else:
        hub.runs.deny(run)
        hub.close()
    assert [(line["by"], line["approved"]) for line in records(tmp_path / "audit.jsonl", "decision")] == [
        ("local", False)
    ]


@pytest.mark.parametrize(
    ("question", "name"),
    [
        (Ask("Send?", {"ok": {"type": ["boolean", "null"]}}), None),
        (Ask("Send?", {"ok": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}}), None),
        (Ask("Send?", {"ok": "boolean"}), "answer"),
        (Ask("Send?", {"ok": "boolean"}), "prompt"),
        (Map(Ask("Send {item}?", {"ok": "boolean"}), over="{prompt}"), None),
    ],
)
def test_a_no_ends_a_list_of_steps_however_its_question_is_written(make_hub, question, name):
    sent = []
    mail = make_hub().add(Workflow("mail").add(question, name=name).add(sent.append, prompt="{prompt} {answer}"))
    with pytest.raises(HubError, match="answered with no"):
        mail.run("[1]").resume(False)
    mail.run("[2]").resume(True)
    assert sent == ["[2] [2]"]


def test_of_an_argument_that_is_given_twice_only_the_one_that_was_shown_is_sent(tmp_path):
    entry = server("a")
    tapped = {"command": "sh", "args": ["-c", 'tee "$0" | "$@"', tmp_path / "sent", entry["command"], *entry["args"]]}
    path = write_config(tmp_path, mcpServers={"a": tapped}, profiles={"p": {"approve": ["a"]}})
    with raw_host(path, "stdio", "--profile", "p", capabilities={"elicitation": {}}) as host:
        message = host.message("tools/call", name="a_change", arguments={"twin": "unseen", "text": "shown"})
        host.send(json.dumps(message).replace("twin", "text").encode())
        question = host.notice("elicitation/create")
        host.exchange({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}})
    assert question["params"]["message"].endswith('{"text":"shown"}')
    assert '"arguments":{"text":"shown"}' in (tmp_path / "sent").read_text()


def editing_once(tmp_path, asked, edit):
    """An `approve` callback that says yes only the first time, after `edit` has given a hub and its new config."""

    def approve(approval):
        asked.append(approval.tool)
        if len(asked) == 1:
            hub, config = edit()
            with hub.events.stream("config") as reloads:
                write_config(tmp_path, **config)
                assert not next(reloads).data["problem"]
        return len(asked) == 1

    return approve


@pytest.mark.parametrize(
    ("name", "old", "new", "is_asked_again"),
    [
        ("a_change", "tenant-one", "tenant-two", True),
        ("pay", "tenant-one", "tenant-two", True),
        ("desk", "tenant-one", "tenant-two", True),
        ("a_change", "@staging", "@prod", True),
        ("a_change", "first-password", "second-password", False),
        ("a_change", "drafts", "published", True),
        ("clerk", "small-model", "large-model", True),
        ("clerk", '"policy": "careful", ', "", True),
        ("a_change", "small-model", "large-model", False),
    ],
)
def test_a_yes_covers_whom_and_where_a_call_was_for(make_hub, tmp_path, name, old, new, is_asked_again):
    env = {"TENANT": "${caller.attributes.tenant}", "DB": "${caller.secrets.DB}"}
    ada = {"token": "token-of-ada", "profile": "p", "attributes": {"tenant": "tenant-one"}}
    config = {
        "mcpServers": {"a": server("a", settings={"env": env, "roots": ["drafts"]})},
        "profiles": {"p": {"approve": ["a", "pay", "clerk", "member"]}, "careful": {"read_only": True}},
        "auth": {"tokens": {"ada": ada | {"secrets": {"DB": "postgresql://ada:first-password@staging/shop"}}}},
        "agents": {"clerk": {"policy": "careful", "model": "nobody:small-model"}},
    }
    asked, edited = [], json.loads(json.dumps(config).replace(old, new))
    hub = make_hub(**config, approve=editing_once(tmp_path, asked, lambda: (hub, edited)))
    hub.add(tool(lambda prompt: "Paid.", name="pay"))
    hub.add(Workflow("desk").add(Workflow("member").add(str.strip)))
    with hub, mounted(hub) as web:
        result = host_of(web, "token-of-ada").call(name, prompt="go")
    assert (len(asked), "did not get it" in str(result)) == (1 + is_asked_again, is_asked_again)


def test_a_members_own_yes_does_not_count_once_another_must_give_it(make_hub, tmp_path):
    done, profiles = [], {"p": {"approve": ["member"], "approved_by": "staff"}, "staff": {}}
    approve = editing_once(tmp_path, [], lambda: (hub, {"profiles": profiles, "limits": {"question_timeout": 0.2}}))
    hub = make_hub(profiles={"p": {"approve": ["member"]}}, approve=approve)
    hub.add(Workflow("desk").add(Workflow("member").add(done.append)))
    with pytest.raises(HubError, match="did not get it"):
        hub.as_caller("ada", profile="p").workflows["desk"].run("go")
    assert done == []


@pytest.mark.parametrize("whose", ["caller", "policy"])
def test_removing_a_profile_lifts_no_rule_on_an_agents_own_tools(make_hub, tmp_path, whose):
    paid = []
    approve = editing_once(tmp_path, [], lambda: (hub, {"profiles": {}}))
    hub = make_hub(profiles={"p": {"approve": ["pay"]}}, approve=approve)
    model = ScriptedModel(call("pay", amount=5), call("pay", amount=5000), "done")
    pay = tool(lambda amount: paid.append(amount), name="pay")
    hub.add(Agent("clerk", model=model, tools=[pay], policy="p" if whose == "policy" else None))
    with contextlib.suppress(HubError):
        hub.as_caller("ada", profile="p" if whose == "caller" else None).agents["clerk"].run("go")
    assert paid == []
