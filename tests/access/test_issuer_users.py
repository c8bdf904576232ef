"""An issuer's users: their attributes, and the rights that their runs have later."""

import json
import time

import pytest

from requisite_hub import Ask, Call, ToolContext, Workflow
from tests.support.hubs import journal, server, until
from tests.support.mounted import host_of, mounted

HUB_URL = "https://hub.example/mcp"


def test_attributes_come_from_tokens_and_claims_and_reach_tools_and_servers(make_hub, issuer):
    oidc = {"issuer": issuer.url, "audience": "hub", "profiles": {"*": "p"}, "attributes": {"tenant": "org.name"}}
    hub = make_hub(
        mcpServers={"a": server(settings={"env": {"TENANT": "${caller.attributes.tenant}"}})},
        profiles={"p": {}},
        auth={"tokens": {"ci": {"token": "token-of-ci", "attributes": {"tenant": 7}}}, "oidc": oidc},
    )

    @hub.add
    def whose(context: ToolContext) -> str:
        return str(context.caller.attributes)

    with mounted(hub) as web:
        for token, tenant in (("token-of-ci", 7), *((issuer.jwt(sub="ada", org={"name": n}), n) for n in "xy")):
            host = host_of(web, token)
            assert host.text("whose") == str({"tenant": tenant})
            assert json.loads(host.text("a_process"))["env"]["TENANT"] == str(tenant)
        assert "${caller.attributes.tenant} is not set" in host_of(web, issuer.jwt(sub="bob")).text("a_process")


def test_the_hub_names_its_scopes_and_takes_cognitos_access_tokens(make_hub, issuer):
    oidc = {"issuer": issuer.url, "audience": "app", "claim": "cognito:groups", "profiles": {"staff": "p"}}
    with mounted(make_hub(profiles={"p": {}}, auth={"oidc": oidc | {"scopes": ["api://hub/access"]}})) as web:
        assert 'scope="api://hub/access"' in web.post("/mcp", json={}).headers["www-authenticate"]
        assert web.get("/.well-known/oauth-protected-resource").json()["scopes_supported"] == ["api://hub/access"]
        statuses = []
        for claims in ({}, {"client_id": "other"}, {"token_use": "id"}, {"aud": "other"}):
            usual = {"sub": "ada", "aud": None, "token_use": "access", "client_id": "app", "cognito:groups": ["staff"]}
            host = host_of(web, issuer.jwt(**usual | claims))
            statuses.append(host.send(host.message("tools/list")).status_code)
    assert statuses == [200, 401, 401, 401]


@pytest.mark.parametrize(("audience", "others"), [("app", 401), (HUB_URL, 200)])
def test_a_cognito_token_that_a_host_had_bound_to_the_hub_is_taken(make_hub, issuer, monkeypatch, audience, others):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")  # The keys are fetched by the rules that hold for servers.
    oidc = {"issuer": issuer.url, "audience": audience, "profiles": {"*": "p"}}
    with mounted(make_hub(profiles={"p": {}}, auth={"url": HUB_URL, "oidc": oidc})) as web:
        statuses = []
        for claims in ({}, {"client_id": "other"}, {"aud": "https://other.example/mcp"}):
            usual = {"sub": "ada", "aud": HUB_URL, "token_use": "access", "client_id": "app"}
            host = host_of(web, issuer.jwt(**usual | claims))
            statuses.append(host.send(host.message("tools/list")).status_code)
    assert statuses == [200, others, 401]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "rights_last", "status"),
    [
        (None, 600, "done"),
        (["ops"], 600, "done"),
        (["intern"], 600, "waiting"),
        ([], 600, "waiting"),
        (None, 1, "waiting"),
    ],
)
def test_a_run_has_the_rights_of_its_users_latest_token_on_any_hub(
    make_hub, tmp_path, issuer, later, rights_last, status
):
    def start():
        oidc = {"issuer": issuer.url, "audience": "hub", "profiles": {"ops": "ops", "intern": "intern"}}
        hub = make_hub(
            mcpServers={"a": server("a", journal=tmp_path / "journal")},
            profiles={"ops": {}, "intern": {"allow": []}},
            auth={"oidc": oidc | {"rights_last": rights_last}},
        )
        hub.add(Workflow("job", durable=True).add(Ask("Now?")).add(Call("a_change", text="x")))
        return hub

    old = issuer.jwt(sub="ada", groups=["ops"], iat=time.time() - 60)
    with start() as hub, mounted(hub) as web:
        run = host_of(web, old).call("job", prompt="go")["structuredContent"]["run_id"]
        began = time.time()
        if later is not None:
            for token in (issuer.jwt(sub="ada", groups=later, iat=time.time() - 30), old):
                host = host_of(web, token)
                host.send(host.message("tools/list"))
    until(lambda: rights_last > 1 or time.time() > began + 1)
    hub = start()
    hub.runs.approve(run, {"answer": "yes"})
    assert hub.runs.result(run).status == status
    assert len(journal(tmp_path / "journal", "call")) == (status == "done")
    assert [question["kind"] for question in hub.runs.show(run)["waiting_for"]] == ["blocked"] * (status != "done")
