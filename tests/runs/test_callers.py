"""A run never does what its caller no longer may."""

import pytest

from requisite_hub import HubError
from requisite_hub.core.runs import Binding
from tests.support.durable import calls, config_of, runs_cli, step, write_job
from tests.support.hubs import http_hub, until
from tests.support.raw import RawHttp

STEPS = [{"ask": "Go on?"}, step("change", "late")]
PROFILES = {"writer": {}, "reader": {"read_only": True}, "other": {}}
ROOT = {"root": {"token": "root-token-0123456789"}}


def access(profile="writer", *, removed=False):
    ada = {} if removed else {"ada": {"token": "ada-token-0123456789", "profile": profile}}
    return {"profiles": PROFILES, "auth": {"tokens": ada | ROOT}}


def ada_of(hub):
    """As if she had come with her token."""
    return Binding(hub.engine.runner, lambda: hub.engine.callers.context(hub.engine.callers.configured("ada")))


@pytest.mark.parametrize(("now", "why"), [(access("reader"), "s_change"), (access(removed=True), "removed")])
@pytest.mark.parametrize("mended", [True, False])
def test_a_run_is_held_while_its_callers_token_lacks_the_right(make_hub, tmp_path, now, why, mended):
    with make_hub(**config_of(tmp_path, STEPS, **access())) as first:
        run = first.workflows["job"].bound(ada_of(first)).run("go").run_id
    with make_hub(**config_of(tmp_path, STEPS, **now)) as changed:
        for answer in ({"answer": "yes"}, None):  # Approving only has it look again.
            changed.runs.approve(run, answer)
            assert why in changed.runs.result(run).content
        assert [question["kind"] for question in changed.runs.show(run)["waiting_for"]] == ["blocked"]
        if not mended:
            changed.runs.deny(run)
            with pytest.raises(HubError, match=why):
                changed.runs.result(run)
    assert calls(tmp_path) == []
    if mended:
        restored = make_hub(**config_of(tmp_path, STEPS, **access("other")))
        restored.runs.approve(run)
        assert (restored.runs.result(run).status, calls(tmp_path)) == ("done", ["late"])


@pytest.mark.slow
def test_a_run_that_is_going_on_takes_no_step_after_its_token_is_removed(tmp_path):
    (tmp_path / "gate.py").write_text(
        "import pathlib, time\n"
        "from requisite_hub import tool\n"
        "here = pathlib.Path(__file__).parent\n"
        "def gate() -> str:\n"
        "    (here / 'reached').touch()\n"
        "    while not (here / 'open').exists():\n"
        "        time.sleep(0.02)\n"
        "    return 'through'\n"
        "def setup(hub):\n"
        "    hub.add(tool(gate))\n"
    )
    steps, options = [{"call": "gate"}, step("change", "late")], {"wait": 0, "modules": ["gate.py"]}
    with http_hub(config := write_job(tmp_path, steps, **options, **access())) as hub:
        ada = RawHttp(hub.url, True, {}, {"authorization": "Bearer ada-token-0123456789"})
        run = ada.call("job", prompt="go")["structuredContent"]["run_id"]
        until((tmp_path / "reached").exists)
        write_job(tmp_path, steps, **options, **access(removed=True))
        until(lambda: "result" not in ada.request("tools/list"))
        (tmp_path / "open").touch()
        (question,) = until(lambda: runs_cli(config, "show", run)["waiting_for"], 60)
    assert (question["kind"], calls(tmp_path)) == ("blocked", [])
