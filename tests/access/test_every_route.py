"""Every rule against every route by which a call can reach a server, or a run can start."""

import contextlib
import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from requisite_hub import Agent, Call, Caller, Hub, HubError, Map, Permission, ToolContext, ToolError, Workflow, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support import loopback
from tests.support.hubs import http_hub, journal, server, until, write_config
from tests.support.mounted import host_of, mounted

WRITE = {"annotations": {"readOnlyHint": False, "destructiveHint": False}}
SECRET = "the-secret-of-this-dashboard"
DESTROY = {"operationId": "destroy", "parameters": [{"name": "mark", "in": "query", "schema": {"type": "string"}}]}
REST = {"openapi": "3.1.0", "info": {"title": "Vault", "version": "1"}, "paths": {"/": {"post": DESTROY}}}
RUNS = ["by_*", "via_*"]
MARKS = (f"mark{number}" for number in itertools.count())

# The tool is vault.destroy. It is published as vault_wipe, and serves `erase`, `standby` and `family_wipe`.
RULES = {
    "none": {},
    "deny_source": {"deny": ["vault.destroy"]},
    "deny_new_name": {"deny": ["vault_wipe"]},
    "deny_server": {"deny": ["vault"]},
    "deny_capability": {"deny": ["erase"]},
    "allow_other": {"allow": [*RUNS, "spare_*", "payroll"]},
    "read_only": {"read_only": True},
    "approve_source": {"approve": ["vault.destroy"]},
    "approve_new_name": {"approve": ["vault_wipe"]},
    "approve_capability": {"approve": ["erase"]},
    "approved_by": {"approve": ["vault"], "approved_by": "none"},
}
# The agent is `payroll`, which also serves `wages`.
RULES_FOR_RUNS = {
    "none": {},
    "deny_run": {"deny": ["payroll"]},
    "deny_its_capability": {"deny": ["wages"]},
    "allow_other_runs": {"allow": RUNS},
    "approve_run": {"approve": ["payroll"]},
    "approve_its_capability": {"approve": ["wages"]},
    "run_approved_by": {"approve": ["payroll"], "approved_by": "none"},
}


def calling(name, wanted, argument="mark", **options):
    """An agent that passes its prompt to one tool."""

    def turn(request):
        given = {argument: request.messages[-1].content}
        return call("hub_call", name=wanted, arguments=given) if options.get("search") else call(wanted, **given)

    return Agent(name, model=ScriptedModel(turn, "{result}"), requires=[wanted], **options)


class Team:
    """One hub, on which each rule is a profile."""

    def __init__(self, folder, api=None):
        self.folder, self.asked, self.says_yes, self.paid = folder, [], False, []
        self.stumbled = set()
        vault = server("vault", tools={"destroy": WRITE}, only=True, journal=folder / "journal")
        if api:
            vault = {"openapi": str(write_config(folder, "rest.json", **REST)), "base_url": api}
        profiles = {
            f"{name}{form}": rule | keys
            for name, rule in (RULES | RULES_FOR_RUNS).items()
            for form, keys in {"": {}, "+search": {"search": True, "code": True}}.items()
        }
        config = write_config(
            folder,
            mcpServers={
                "vault": vault | {"isolation": "none", "overrides": {"destroy": {"name": "wipe"}}},
                "spare": server("spare", refuse_if=folder, settings={"isolation": "none"}),
            },
            capabilities={
                "erase": {"sources": [{"tool": "vault.destroy", "keep": True}]},
                "standby": {"sources": ["spare.change", {"tool": "vault.destroy", "keep": True}]},
                "family": {"sources": [{"tool": "vault.*", "keep": True}]},
                "wages": {"sources": [{"tool": "payroll", "keep": True}]},
            },
            workflows={
                "by_map": {
                    "input": {"marks": "array"},
                    "steps": [{"map": "{marks}", "call": "vault_wipe", "args": {"mark": "{item}"}}],
                },
                "by_queued_map": {
                    "durable": True,
                    "steps": [{"map": "{prompt}", "call": "vault_wipe", "args": {"mark": "{item}"}}],
                },
            },
            profiles=profiles,
            audit={"path": "audit.jsonl", "arguments": True},
            limits={"question_timeout": 0.1},
            dashboard={"secret": SECRET},
        )
        self.hub = Hub.from_file(config, approve=lambda approval: self.asked.append(approval) or self.says_yes)
        self.add_routes_to_the_tool(self.hub)
        self.add_routes_to_the_run(self.hub)
        self.web = mounted(self.hub, identify=lambda request: Caller("ada", request.headers["profile"]))
        self.page = TestClient(Starlette(routes=[Route("/", self.chat, methods=["POST"])]))

    async def chat(self, request):
        agents = self.hub.as_caller("ada", profile=request.headers["profile"]).agents
        name = request.headers["agent"]
        return await agents[name].agui(request) if name in agents else Response("Not offered.")

    def add_routes_to_the_tool(self, hub):
        step = Call("vault_wipe", mark="{prompt}")
        hub.add(calling("by_agent", "vault_wipe"))
        hub.add(calling("by_durable_agent", "vault_wipe", durable=True))
        hub.add(calling("by_searching_agent", "vault_wipe", search=True))
        hub.add(Workflow("by_step").add(step))
        hub.add(Workflow("by_durable_step", durable=True).add(step))
        hub.add(Workflow("by_retry", durable=True).add(self.stumble, permission=Permission.READ_ONLY).add(step))
        hub.add(Workflow("by_member").add(calling("member", "vault_wipe")))
        hub.add(Workflow("by_inner_workflow").add(Workflow("inner").add(step)))
        helper = hub.add(calling("by_helper", "vault_wipe"))
        hub.add(tool(lambda prompt: helper.run(prompt).content, name="by_run_in_a_tool"))
        hub.add(tool(lambda prompt: hub.requires().call("vault_wipe", mark=prompt).text, name="by_call_in_a_tool"))
        hub.add(Workflow("by_run_in_a_node").add(lambda text: helper.run(text).content, name="node"))

        @hub.add
        def by_bound_job(prompt: str, context: ToolContext) -> str:
            with ThreadPoolExecutor() as pool:
                return pool.submit(context.bind(helper.run), prompt).result().content

    def add_routes_to_the_run(self, hub):
        def pay(request):
            self.paid.append(request.messages[-1].content)
            return "paid"

        payroll = hub.add(Agent("payroll", model=ScriptedModel(pay)))
        hub.add(calling("via_agent", "payroll", "prompt"))
        hub.add(Workflow("via_step").add(Call("payroll", prompt="{prompt}")))
        hub.add(Workflow("via_retry", durable=True).add(self.stumble, permission=Permission.READ_ONLY).add(payroll))
        hub.add(Workflow("via_map").add(Map(payroll, over="{prompt}")))
        hub.add(Workflow("via_queued_map", durable=True).add(Map(payroll, over="{prompt}")))
        hub.add(Workflow("via_member").add(payroll))
        hub.add(Workflow("via_durable_member", durable=True).add(payroll))
        hub.add(Workflow("via_inner_workflow").add(Workflow("inner").add(payroll)))
        hub.add(tool(lambda prompt: payroll.run(prompt).content, name="via_run_in_a_tool"))
        hub.add(Workflow("via_run_in_a_node").add(lambda text: payroll.run(text).content, name="node"))

    def call(self, profile, name, /, **arguments):
        try:
            return self.hub.as_caller("ada", profile=profile).requires().call(name, **arguments).text
        except HubError as error:
            return str(error)

    def host(self, profile, name, arguments, *, new):
        host = host_of(self.web, new=new, profile=profile)
        return json.dumps(host.greet().request("tools/call", name=name, arguments=arguments))

    def retry(self, profile, name, mark):
        """The run fails at its first step. The hub's own user then retries it, and must lend it no rights."""
        told = self.call(profile, name, prompt=mark)
        if "stumbled" not in told:
            return told
        run = self.hub.runs.list(name=name, limit=1)[0]["id"]
        try:
            self.hub.runs.retry(run)
            return self.hub.runs.result(run).content
        except HubError as error:
            return str(error)

    def stumble(self, mark: str) -> str:
        if mark not in self.stumbled:
            self.stumbled.add(mark)
            raise ToolError("It stumbled.")
        return mark

    def take(self, route, profile, target, argument, mark):
        """Returns what the caller was told."""
        arguments = {argument: mark}
        if route in ("old_host", "new_host"):
            return self.host(profile, target, arguments, new=route == "new_host")
        if route in ("hub_call", "hub_read"):
            return self.host(f"{profile}+search", route, {"name": target, "arguments": arguments}, new=True)
        if route == "hub_code":
            code = f"await call({target!r}, **{arguments!r})"
            return self.host(f"{profile}+search", route, {"code": code}, new=True)
        if route == "dashboard":
            headers = {"profile": profile, "x-requisite-hub": "test", "x-requisite-hub-secret": SECRET}
            return self.web.post("/api/call", json={"name": target, "arguments": arguments}, headers=headers).text
        if route.endswith("retry"):
            return self.retry(profile, route, mark)
        if route in ("by_queued_map", "via_map", "via_queued_map"):
            return self.call(profile, route, prompt=json.dumps([mark]))
        if route == "chat_page":
            messages = [{"id": mark, "role": "user", "content": mark}]
            turn = {"threadId": mark, "runId": mark, "messages": messages, "state": {}, "tools": [], "context": []}
            headers = {"profile": profile, "agent": "by_agent" if argument == "mark" else "via_agent"}
            return self.page.post("/", json=turn | {"forwardedProps": {}}, headers=headers).text
        if route == "by_map":
            return self.call(profile, route, marks=[mark])
        if route.startswith(("by_", "via_")):
            return self.call(profile, route, prompt=mark)
        return self.call(profile, route, **arguments)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REQUISITE_HUB_HOME", str(folder / "home"))
        patch.setenv("REQUISITE_HUB_EMBEDDINGS", "off")
        made = Team(folder)
        with made.hub, made.web:
            made.hub.status(wait=30)
            yield made


@pytest.fixture
def home(team):
    """The hub outlasts each test, and so must its home."""


def reaches(team, rule, route, target, argument, arrived):
    """Whether the call arrives when the person says no, and when they say yes."""
    outcomes, told = [], []
    for team.says_yes in (False, True) if rule.startswith("approve_") else (True,):
        team.asked.clear()
        told.append(team.take(route, rule, target, argument, mark := next(MARKS)))
        outcomes.append(arrived(mark))
        assert len(team.asked) == rule.startswith("approve_"), told
    expected = [False, True] if rule.startswith("approve_") else [rule == "none"]
    assert outcomes == expected, told
    return mark if outcomes[-1] else None


def mostly_slow(rules, *quick):
    return [rule if rule in quick else pytest.param(rule, marks=pytest.mark.slow) for rule in rules]


SANDBOXED = pytest.param("hub_code", marks=pytest.mark.slow)


@pytest.mark.parametrize("rule", mostly_slow(RULES, "deny_capability", "approve_source"))
@pytest.mark.parametrize(
    "route",
    [
        *("vault_wipe", "erase", "standby", "family_wipe", "old_host", "new_host", "hub_call", SANDBOXED),
        *("by_agent", "by_durable_agent", "by_searching_agent", "by_step", "by_durable_step", "by_member"),
        *("by_inner_workflow", "by_map", "by_run_in_a_tool", "by_call_in_a_tool", "by_run_in_a_node"),
        *("chat_page", "dashboard", "by_queued_map", "by_retry", "by_bound_job"),
    ],
)
def test_a_rule_about_a_tool_holds_on_every_route(team, rule, route):
    if route == "hub_code" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")

    def arrived(mark):
        return any(f'"{mark}"' in line for line in journal(team.folder / "journal", "call"))

    if mark := reaches(team, rule, route, "vault_wipe", "mark", arrived):
        lines = map(json.loads, (team.folder / "audit.jsonl").read_text().split("\n")[:-1])
        sent = [(line["caller"], line["source"]) for line in lines if line["event"] == "sending" and mark in str(line)]
        assert sent[-1][0] == "ada" and sent[-1][1].startswith("vault.")


@pytest.mark.parametrize("rule", mostly_slow(RULES_FOR_RUNS, "allow_other_runs", "approve_run"))
@pytest.mark.parametrize(
    "route",
    [
        *("payroll", "wages", "new_host", "hub_call", "hub_read", "via_agent", "via_step", "via_member"),
        *("via_durable_member", "via_inner_workflow", "via_run_in_a_tool", "via_run_in_a_node"),
        *("chat_page", "dashboard", "via_map", "via_queued_map", "via_retry"),
    ],
)
def test_a_rule_about_an_agent_holds_on_every_route(team, rule, route):
    reaches(team, rule, route, "payroll", "prompt", team.paid.__contains__)


@pytest.mark.slow
def test_the_rules_hold_where_the_source_is_a_rest_api(tmp_path):
    paths = []

    class Vault(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with loopback.serving(Vault) as api, (rest := Team(tmp_path, api.url)).hub, rest.web:
        rest.hub.status(wait=30)
        for rule, route in itertools.product(RULES, ("vault_wipe", "erase", "standby", "hub_call", "by_agent")):
            reaches(rest, rule, route, "vault_wipe", "mark", lambda mark: f"/?mark={mark}" in paths)


@pytest.mark.slow
def test_the_rules_hold_for_a_schedule_and_through_hub_connect(tmp_path):
    rules = RULES | {"deny_run": {"deny": ["by_*"]}, "approve_run": {"approve": ["by_*", "vault"]}}
    step = {"call": "vault_wipe", "args": {"mark": "{prompt}"}}
    vault = server("vault", tools={"destroy": WRITE}, only=True, journal=tmp_path / "journal")
    schedules = {rule: {"cron": "* * * * * *", "input": rule, "caller": "robot", "profile": rule} for rule in rules}
    config = write_config(
        tmp_path,
        mcpServers={"vault": vault | {"overrides": {"destroy": {"name": "wipe"}}}},
        capabilities={"erase": {"sources": [{"tool": "vault.destroy", "keep": True}]}},
        workflows={f"by_{rule}": {"durable": True, "schedule": schedules[rule], "steps": [step]} for rule in rules},
        profiles=rules,
        auth={"tokens": {rule: {"token": f"token-of-{rule}", "profile": rule} for rule in RULES}},
        limits={"question_timeout": 0.1},
    )

    def marks():
        return [json.loads(line.split(maxsplit=4)[4])["mark"] for line in journal(tmp_path / "journal", "call")]

    with http_hub(config, env={**os.environ, "REQUISITE_HUB_HOME": str(tmp_path)}) as served:
        for rule in RULES:
            with Hub.connect(served.url, token=f"token-of-{rule}") as remote, contextlib.suppress(HubError):
                remote.requires().call("vault_wipe", mark=f"remote {rule}")
        until(lambda: marks().count("none") >= 3, 60)
    assert set(marks()) == {"none", "remote none"}
