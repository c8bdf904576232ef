"""The metrics, the health checks and the dashboard's requests, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from requisite_hub import Agent
from requisite_hub._runtime import portal
from requisite_hub.testing import ScriptedModel
from tests.support.hubs import http_hub, journal, server, until, write_config
from tests.support.watching import TEAM, TOKENS, api, base, bearer, client, fetch, records, secret_of


@pytest.fixture
def team(tmp_path):
    servers = {
        "a": server("a", journal=tmp_path / "journal", settings={"dangerous": ["count"]}),
        "hidden": server("hidden"),
    }
    with http_hub(write_config(tmp_path, mcpServers=servers, audit={"path": "audit.jsonl"}, **TEAM)) as hub:
        yield hub


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        (s.name.removeprefix("requisite_hub_"), *(value for _, value in sorted(s.labels.items()))): s.value
        for s in found
    }


def test_metrics(tmp_path):
    servers = {"a": server("a"), "b": server("b"), "gone": {"command": "no-such-program"}}
    config = write_config(
        tmp_path, mcpServers=servers, capabilities={"weather": {"sources": ["a.echo", "b.echo"], "on_error": "next"}}
    )
    with http_hub(config) as hub:
        host = client(hub)
        host.call("weather", then="refuse", at="a")
        for number in range(3):
            host.call("a_sleep", seconds=0.02)
            host.request("tools/call", name=f"made_up{number}")
        found = samples(fetch(f"{base(hub)}/metrics").text)
    assert found["calls_total", "ok", "a.sleep", "a_sleep"] == 3
    assert found["calls_total", "refused", "", "(other)"] == 3
    assert found["call_seconds_bucket", "0.01", "ok", "a.sleep", "a_sleep"] == 0
    assert found["call_seconds_bucket", "+Inf", "ok", "a.sleep", "a_sleep"] == 3
    assert found["call_seconds_sum", "ok", "a.sleep", "a_sleep"] >= 0.06
    assert found["failovers_total", "a.echo", "weather"] == 1
    assert (found["server_up", "a"], found["server_up", "gone"]) == (1, 0)


def test_mounted_under_a_prefix_with_runs_counted_and_not_ready_while_draining(make_hub):
    from starlette.applications import Starlette
    from starlette.routing import Mount
    from starlette.testclient import TestClient

    hub = make_hub()
    application = hub.asgi()
    hub.add(Agent("scout", model=ScriptedModel("Done."))).run("Go.")
    with TestClient(Starlette(routes=[Mount("/hub", application)]), "http://127.0.0.1") as web:
        assert "<title>requisite-hub" in web.get("/hub").text
        found = samples(web.get("/hub/metrics").text)
        assert found["run_seconds_count", "scout", "done"] == found["model_seconds_count", "scripted"] == 1
        assert web.get("/hub/readyz").status_code == 200
        portal.apply(application.drain)
        assert [web.get(f"/hub/{check}").status_code for check in ("healthz", "readyz")] == [200, 503]


def test_the_pages_can_be_turned_off(tmp_path):
    with http_hub(write_config(tmp_path, metrics=False, dashboard=False)) as hub:
        assert [fetch(base(hub) + path).status for path in ("/", "/metrics", "/healthz")] == [404, 404, 200]
        assert api(hub, "state").status == 404
    assert "secret" not in hub.log.read_text()


def test_who_gets_which_page(team):
    def statuses(path):
        return [fetch(base(team) + path, headers=bearer(name)).status for name in (None, "ada", "root")]

    assert statuses("/healthz") == statuses("/readyz") == statuses("/") == [200, 200, 200]
    assert statuses("/metrics") == [401, 403, 200]
    assert statuses("/static/../pages.py") == [404] * 3
    assert [api(team, "log?server=a", as_=name).status for name in (None, "ada", "root")] == [401, 403, 200]
    assert {api(team, path).status for path in ("state", "tools", "run?id=1")} == {401}


def test_a_caller_sees_their_own_calls_and_what_their_profile_allows(team):
    client(team, "ada").call("a_echo", text="private words")
    client(team, "bob").call("a_echo", text=TOKENS["bob"])
    client(team, "root").call("hidden_echo")
    ada, root = api(team, "state", as_="ada"), api(team, "state", as_="root")
    assert [call["caller"] for call in ada.json["calls"]] == ["ada"]
    assert [call["caller"] for call in root.json["calls"]] == ["root", "bob", "ada"]
    assert "hidden" not in ada.text + api(team, "tools", as_="ada").text
    assert "private words" not in root.text
    assert api(team, "call", {"name": "hidden_echo", "arguments": {}}, as_="ada").status == 404
    echoed = api(team, "call", {"name": "a_echo", "arguments": {"text": TOKENS["root"]}}, as_="ada")
    assert echoed.json["result"]["content"][0]["text"] == "***"


def test_other_sites_are_refused(tmp_path):
    asked = {"name": "hub_status", "arguments": {}}
    with http_hub(write_config(tmp_path)) as hub:
        assert api(hub, "call", asked).status == 200
        assert fetch(f"{base(hub)}/api/call", asked).status == 403
        assert api(hub, "call", asked, headers={"Origin": "https://elsewhere.test"}).status == 403
        assert api(hub, "call", asked, headers={"Sec-Fetch-Site": "same-site"}).status == 403
        assert api(hub, "state", headers={"Host": "elsewhere.test"}).status == 421
        preflight = fetch(f"{base(hub)}/api/call", headers={"Origin": "http://localhost:1"}, method="OPTIONS")
        assert (preflight.status, preflight.headers["access-control-allow-origin"]) == (403, None)
        assert "frame-ancestors 'none'" in fetch(f"{base(hub)}/").headers["content-security-policy"]
        assert {api(hub, "call", body).status for body in (b"{", b"[]", b"[" * 10**5, {"name": 1})} == {400}


def test_approving_needs_the_secret_and_the_right_caller(team, tmp_path):
    secret = secret_of(team)
    api(team, "state", as_="ada")
    assert client(team, "ada").call("a_change")["isError"], "a locked page is nobody to ask"
    api(team, "state", as_="ada", secret=secret)
    assert client(team, "bob").call("a_change")["isError"], "nor is another caller's page"
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(client(team, "ada").text, "a_change", text="this")
        [waiting] = until(lambda: api(team, "state", as_="ada", secret=secret).json["approvals"])
        assert (waiting["tool"], waiting["arguments"]) == ("a_change", {"text": "this"})
        assert api(team, "state", as_="bob", secret=secret).json["approvals"] == []
        yes = {"id": waiting["id"], "verdict": "approve"}
        tries = [("root", None), ("root", "wrong-é"), ("bob", secret), ("root", secret), ("root", secret)]
        assert [api(team, "approval", yes, as_=who, secret=given).status for who, given in tries] == [
            *(403, 403, 404, 200, 404)
        ]
        assert calling.result() == "changed by a"
    [decision] = until(lambda: records(tmp_path / "audit.jsonl", "decision"))
    assert (decision["caller"], decision["of"], decision["verdict"]) == ("root", "ada", "approve")
    assert [line["status"] for line in records(tmp_path / "audit.jsonl", "turned_away")] == [403, 403]
    assert secret not in api(team, "state", as_="root", secret=secret).text


def test_trying_a_tool_is_no_way_round_approval(team, tmp_path):
    secret = secret_of(team)
    for name in ("a_change", "a_count"):
        assert api(team, "call", {"name": name, "arguments": {}}, as_="root").status == 403
    with ThreadPoolExecutor() as pool:
        api(team, "unlock", {}, as_="root", secret=secret)
        trying = pool.submit(api, team, "call", {"name": "a_count", "arguments": {}}, as_="root", secret=secret)
        [waiting] = until(lambda: api(team, "state", as_="root", secret=secret).json["approvals"])
        api(team, "approval", {"id": waiting["id"], "verdict": "deny"}, as_="root", secret=secret)
        assert trying.result().json["result"]["isError"]
    assert journal(tmp_path / "journal", "change") + journal(tmp_path / "journal", "count") == []
    api(team, "call", {"name": "a_change", "arguments": {}}, as_="root", secret=secret)
    assert len(journal(tmp_path / "journal", "change")) == 1


def test_wrong_tokens_cannot_fill_the_audit_log(team, tmp_path):
    assert {api(team, "state", headers={"Authorization": "Bearer wrong"}).status for _ in range(80)} == {401}
    client(team, "ada").call("a_echo", text="last")
    until(lambda: records(tmp_path / "audit.jsonl", "call"))
    assert len(records(tmp_path / "audit.jsonl", "turned_away")) == 60


def test_whether_a_server_is_up_does_not_depend_on_who_scrapes(tmp_path):
    own = {"env": {"KEY": "${caller.secrets.KEY}"}}
    servers = {"a": server("a"), "own": server("own", settings=own), "broken": {"command": "no-such-program", **own}}
    tokens = {
        "ada": {"token": TOKENS["ada"], "secrets": {"KEY": "the-key-of-ada"}},
        "root": {"token": TOKENS["root"], "profile": "scraper"},
    }
    profiles = {"scraper": {"admin": True, "allow": []}}
    with http_hub(write_config(tmp_path, mcpServers=servers, profiles=profiles, auth={"tokens": tokens})) as hub:
        assert client(hub, "ada").text("own_echo", text="hello") == "hello"
        assert client(hub, "ada").call("broken_echo")["isError"]
        found = samples(fetch(f"{base(hub)}/metrics", headers=bearer("root")).text)
    assert [found["server_up", name] for name in servers] == [1, 1, 0]


@pytest.mark.slow
def test_it_is_not_ready_while_its_store_is_away_and_tells_only_an_admin_why(tmp_path, own_postgres):
    with http_hub(write_config(tmp_path, store=f"{own_postgres.url}/postgres", **TEAM)) as hub:

        def readiness(name=None):
            return fetch(f"{base(hub)}/readyz", headers=bearer(name))

        assert readiness().status == 200
        own_postgres.stop()
        until(lambda: readiness().status == 503)
        for stranger in (None, "ada"):
            assert readiness(stranger).json == {"error": "The store is away. The hub's log has the details."}
        assert "127.0.0.1" in readiness("root").json["error"]
        assert fetch(f"{base(hub)}/healthz").status == 200
        own_postgres.start()
        until(lambda: readiness().status == 200)


def test_logs_usage_and_restarts_are_for_admins_and_a_restart_needs_the_secret(team, tmp_path):
    assert [api(team, "usage", as_=name).status for name in ("ada", "root")] == [403, 200]
    tries = [("ada", secret_of(team)), ("root", None), ("root", secret_of(team))]
    assert [api(team, "restart", {"server": "a"}, as_=who, secret=given).status for who, given in tries] == [
        403,
        403,
        200,
    ]
    [decision] = until(lambda: records(tmp_path / "audit.jsonl", "decision"))
    assert (decision["caller"], decision["verdict"], decision["server"]) == ("root", "restart", "a")


def test_a_mounted_page_with_no_sign_in_has_nothing_of_the_applications_users(make_hub):
    from starlette.testclient import TestClient

    hub = make_hub()
    application = hub.asgi()
    hub.add(Agent("scout", model=ScriptedModel("Done.")))
    hub.as_caller("ada").requires().call("scout", {"prompt": "Go."})
    until(hub.runs.list)
    web = TestClient(application, "http://127.0.0.1", headers={"X-Requisite-Hub": "test"})
    assert web.get("/api/state").json()["calls"] == web.get("/api/runs").json()["runs"] == []
