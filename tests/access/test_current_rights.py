"""The config is edited while runs are going, and no call reaches a server that the rules of that moment forbid."""

import queue
import tempfile
import threading
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from requisite_hub import Agent, Call, Hub, Permission, Workflow, tool
from requisite_hub.hub import reloading
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import journal, server, write_config
from tests.support.mounted import host_of, mounted

SERVERS = ("staging", "prod")
KINDS = ("agent", "flow", "durable_agent", "durable_flow")
PATTERNS = st.lists(st.sampled_from(["save", "staging", "prod.change", "prod_*"]), max_size=1)
PROFILES = st.fixed_dictionaries({"deny": PATTERNS, "approve": PATTERNS, "read_only": st.sampled_from([0, 0, 0, 1])})
SECONDS = 60


class Going:
    """A run that stops before each call, and at each question, until the test lets it go on."""

    def __init__(self, mark):
        self.mark, self.stops, self.go, self.at = mark, queue.Queue(), queue.Queue(), None
        self.approved = set()

    def stop(self, at):
        self.stops.put(at)
        return self.go.get(timeout=SECONDS)

    def settle(self):
        self.at = self.stops.get(timeout=SECONDS)


class Edits(RuleBasedStateMachine):
    arrivals = refusals = 0

    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.profile, self.token, self.source = {"deny": [], "approve": [], "read_only": 0}, True, "staging"
        self.runs, self.edits, self.ending = {}, 0, False
        self.hub = hub = Hub.from_file(self.write(), approve=self.ask)
        self.reloads = queue.Queue()
        hub.events.subscribe(self.reloads.put, "config")

        @tool(permission=Permission.READ_ONLY)
        def pause(mark: str) -> str:
            return mark if self.ending else self.runs[mark].stop("pause") and mark

        def turn(name):
            return lambda request: call(name, mark=next(m.content for m in request.messages if m.role == "user"))

        for prefix, durable in (("", False), ("durable_", True)):
            model = ScriptedModel(*[turn("pause"), turn("save")] * 3, "done")
            hub.add(Agent(f"{prefix}agent", model=model, requires=["save"], tools=[pause], durable=durable))
            flow = Workflow(f"{prefix}flow", durable=durable)
            for number in range(3):
                flow.add(Call(pause, mark="{prompt}"), name=f"pause{number}")
                flow.add(Call("save", mark="{prompt}"), name=f"save{number}")
            hub.add(flow)
        self.web = mounted(hub).__enter__()
        hub.status(wait=SECONDS)

    def write(self, **slip):
        self.edits += 1
        entries = {name: server(name, journal=self.folder / "journal") | {"isolation": "none"} for name in SERVERS}
        draft = write_config(
            self.folder,
            "draft.json",
            mcpServers=entries,
            capabilities={"save": {"sources": [f"{self.source}.change"], "description": f"Edit {self.edits}."}},
            profiles={"p": self.profile | {"read_only": bool(self.profile["read_only"])}},
            auth={"tokens": {"ada": {"token": "token-of-ada", "profile": "p"}} if self.token else {}},
            dashboard=False,
            **slip,
        )
        return draft.replace(self.folder / "hub.json")  # In one step, since the hub looks so often here.

    def save(self, **slip):
        self.write(**slip)
        assert bool(self.reloads.get(timeout=SECONDS).data["problem"]) == bool(slip)

    def ask(self, approval):
        return not self.ending and self.runs[approval.arguments["mark"]].stop(approval.source)

    def matches(self, key):
        names = "save", self.source, f"{self.source}.change", f"{self.source}_change"
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.profile[key])

    @property
    def allowed(self):
        return self.token and not self.profile["read_only"] and not self.matches("deny")

    @property
    def waiting(self):
        return [run for run in self.runs.values() if run.at != "end"]

    @initialize(
        kinds=st.lists(st.sampled_from(KINDS), min_size=2, max_size=3), asking=st.sampled_from([True, True, False])
    )
    def begin(self, kinds, asking):
        for kind in kinds:
            self.start(kind)
        if asking:  # So that many edits fall while a person reads a question.
            self.edit_the_profile(self.profile | {"approve": ["save"]})
            self.let_the_runs_go_on(yes=True)

    @precondition(lambda self: len(self.waiting) < 2)
    @rule(kind=st.sampled_from(KINDS))
    def start(self, kind):
        run = self.runs[mark] = Going(mark := f"run{len(self.runs)}")
        host = host_of(self.web, "token-of-ada")

        def work():
            try:
                host.send(host.message("tools/call", name=kind, arguments={"prompt": mark}))
            finally:
                run.stops.put("end")

        threading.Thread(target=work, daemon=True).start()
        run.settle()

    @rule(profile=PROFILES)
    def edit_the_profile(self, profile):
        self.profile = profile
        self.save()

    @rule(source=st.sampled_from(SERVERS))
    def point_the_capability_elsewhere(self, source):
        self.source = source
        self.save()

    @precondition(lambda self: not self.token)
    @rule()
    def give_the_token_back(self):
        self.token = True
        self.save()

    @rule(what=st.sampled_from(["token", "save", "prod"]), slip=st.sampled_from([{}, {"limits": {"timout": 1}}]))
    def take_something_away(self, what, slip):
        if what == "token":
            self.token = False
        else:
            self.profile = self.profile | {"deny": [*self.profile["deny"], what]}
        self.save(**slip)

    @precondition(lambda self: self.waiting)
    @rule(yes=st.sampled_from([True, True, False]))
    def let_the_runs_go_on(self, yes):
        for run in self.waiting:
            before, was_at = self.arrived(run), run.at
            run.go.put(yes or was_at == "pause")
            run.settle()
            arrived = self.arrived(run)[len(before) :]
            approved = yes and was_at == f"{self.source}.change"
            refused = was_at != "pause" and not yes
            may = self.allowed and not refused and (approved or not self.matches("approve"))
            assert arrived == ([self.source] if may else [])
            Edits.arrivals += may
            Edits.refusals += not self.allowed

    def arrived(self, run):
        return [line.split()[0] for line in journal(self.folder / "journal", "call") if f'"{run.mark}"' in line]

    def teardown(self):
        self.ending = True
        for run in self.waiting:
            run.go.put(False)
            run.settle()
        self.web.__exit__(None, None, None)
        self.hub.close()
        self.temporary.cleanup()


@pytest.mark.parametrize("examples", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_a_call_arrives_exactly_when_the_rules_of_that_moment_allow_it(monkeypatch, examples):
    monkeypatch.setattr(reloading, "_INTERVAL", 0.005)
    Edits.arrivals = Edits.refusals = 0
    limits = settings(max_examples=examples, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Edits, settings=limits)
    assert examples < 10 or (Edits.arrivals > 20 and Edits.refusals > 20)
