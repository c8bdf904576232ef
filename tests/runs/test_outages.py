"""An outage is not an outcome: real servers are stopped, frozen and killed under real hubs."""

import collections
import contextlib
import json
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import Hub, HubError, Result, Workflow
from requisite_hub.runs.handle import RunsHandle
from tests.support.durable import calls, config_of, step, write_job
from tests.support.hubs import free_port, http_hub, journal, listening, running, until
from tests.support.raw import RawHttp, raw_host
from tests.support.services import needs

pytestmark = [pytest.mark.slow, pytest.mark.timeout(540)]
PAUSE = {"call": "s_sleep", "args": {"seconds": 1.5}}


def readiness(hub):
    try:
        with urllib.request.urlopen(hub.url.replace("/mcp", "/readyz"), timeout=30) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_three_hubs_map_2000_items_while_one_is_killed_and_postgres_restarts(tmp_path, own_postgres, home):
    steps = [{"map": "{prompt}", "at_once": 24, **step("change", "{item}")}]
    store = f"{own_postgres.url}/postgres"
    config = write_job(tmp_path, steps, wait=0, store=store, runs={"at_once": 8, "takeover": 10})
    items = [f"item{number}" for number in range(2000)]
    with contextlib.ExitStack() as stack:
        hubs = [stack.enter_context(http_hub(config)) for _ in range(3)]
        onlooker = stack.enter_context(contextlib.closing(Hub.from_file(config)))
        runs = RunsHandle(onlooker.engine.runner.runs, onlooker.binding, resumes=False)
        for lock in until(lambda: len(found := list(home.glob("state/projects/*/hubs/*"))) == 3 and found, 60):
            lock.unlink()  # As on three machines, only its silence shows that a hub is dead.
        run = RawHttp(hubs[0].url, new=True).call("job", prompt=json.dumps(items))["structuredContent"]["run_id"]

        def written(count):
            time.sleep(0.3)
            return len(journal(tmp_path / "journal", "call")) >= count

        until(lambda: written(500), 200)
        assert len({line.split()[1] for line in journal(tmp_path / "journal", "call")}) == 3
        hubs[0].kill()
        until(lambda: written(1000), 200)
        own_postgres.stop()
        time.sleep(3)
        own_postgres.start()
        in_doubt = []

        def has_ended():
            time.sleep(0.5)
            (listed,) = runs.list()
            for question in listed["waiting_for"]:  # As a person would: look whether it took effect.
                assert question["kind"] == "outcome_unknown"
                in_doubt.append(item := json.loads(question["message"].partition("given: ")[2])["text"])
                (runs.deny if item in calls(tmp_path) else runs.approve)(run, question=question["id"])
            return listed["ended"]

        until(has_ended, 300)
        shown = runs.show(run)
    assert (shown["status"], {item["status"] for item in shown["items"]}) == ("done", {"done"})
    assert collections.Counter(calls(tmp_path)) == dict.fromkeys(items, 1)
    assert len(in_doubt) <= 8  # Only what the killed hub had in flight. The restart costs nothing.


def test_while_postgres_is_away_the_caller_gets_its_id_and_the_hub_says_why(tmp_path, own_postgres):
    steps = [step("change", "debit"), PAUSE, step("change", "credit")]
    with http_hub(write_job(tmp_path, steps, wait=0, store=f"{own_postgres.url}/postgres")) as hub:
        host = RawHttp(hub.url, new=True)
        run = host.call("job", prompt="go")["structuredContent"]["run_id"]
        until(lambda: calls(tmp_path, "sleep"), 60)
        own_postgres.stop()
        until(lambda: readiness(hub) == 503)
        assert "postgresql://" in host.text("hub_status")
        assert "not lost" in host.text("hub_run", run_id=run)
        own_postgres.start()
        until(lambda: host.text("hub_run", run_id=run) == "changed by s", 60)
        until(lambda: readiness(hub) == 200)
    assert calls(tmp_path, "change") == ["debit", "credit"]


def test_a_run_started_while_postgres_is_away_outlives_its_hub(tmp_path, own_postgres):
    config = write_job(tmp_path, [step("change", "{prompt}")], wait=0, store=f"{own_postgres.url}/postgres")
    own_postgres.stop()
    with http_hub(config) as hub:
        answer = RawHttp(hub.url, new=True).call("job", prompt="order")
        hub.kill()
    assert "kept on this hub's disk" in answer["content"][0]["text"]
    own_postgres.start()
    with http_hub(config) as hub:
        run = answer["structuredContent"]["run_id"]
        until(lambda: RawHttp(hub.url, new=True).text("hub_run", run_id=run) == "changed by s", 60)
    assert calls(tmp_path, "change") == ["order"]


def test_python_on_another_hub_waits_out_an_outage_also_with_a_key(tmp_path, own_postgres, home):
    config = write_job(tmp_path, [PAUSE, step("change", "{prompt}")], store=f"{own_postgres.url}/postgres")
    with http_hub(config) as hub, Hub.connect(hub.url) as remote, ThreadPoolExecutor() as pool:
        job = remote.workflows["job"]
        before = job.start("before")
        own_postgres.stop()
        answer = RawHttp(hub.url, new=True).call("hub_run", run_id=before.id)
        assert Result(answer).error_kind == "store_away"
        during = [pool.submit(job.run, "plain"), pool.submit(job.run, "keyed", key="one")]
        until(lambda: list(home.glob("state/projects/*/backlog/*"))[1:], 30)
        started, other = job.start("started", key="two"), job.start("other", key="two")
        own_postgres.start()
        assert [run.result().status for run in (before, started, *during)] == ["done"] * 4
        assert started.result().run_id == started.id
        with pytest.raises(HubError, match="other input"):
            other.result()
    assert sorted(calls(tmp_path, "change")) == ["before", "keyed", "plain", "started"]


def test_sigterm_ends_a_hub_whose_postgres_is_frozen_and_the_run_goes_on_later(tmp_path, own_postgres):
    config = write_job(tmp_path, [PAUSE, step("change", "once")], wait=0, store=f"{own_postgres.url}/postgres")
    with http_hub(config) as hub:
        run = RawHttp(hub.url, new=True).call("job", prompt="go")["structuredContent"]["run_id"]
        until(lambda: calls(tmp_path, "sleep"), 60)
        with own_postgres.frozen():
            time.sleep(2)
            hub.terminate()
            hub.wait(45)
    with http_hub(config) as hub:
        until(lambda: RawHttp(hub.url, new=True).text("hub_run", run_id=run) == "changed by s", 60)
    assert calls(tmp_path, "change") == ["once"]


@pytest.fixture
def redis():
    """Has Redis up for the length of a `with` block, always at `redis.url`."""
    program, port = needs(shutil.which("valkey-server") or shutil.which("redis-server"), "needs Redis"), free_port()

    @contextlib.contextmanager
    def up():
        with running([program, "--port", port, "--bind", "127.0.0.1", "--save", ""], stdout=subprocess.DEVNULL):
            until(lambda: listening(port))
            yield

    up.url = f"redis://127.0.0.1:{port}"
    return up


def test_runs_started_while_their_quota_cannot_be_counted_get_ids_and_are_counted_later(tmp_path, redis):
    quotas = {"capabilities": {"job": 1}, "shared": redis.url}
    with http_hub(write_job(tmp_path, [step("change", "once")], wait=0, quotas=quotas)) as hub:
        host = RawHttp(hub.url, new=True)
        runs = [host.call("job", prompt="go")["structuredContent"]["run_id"] for _ in range(2)]
        assert calls(tmp_path) == []

        def endings():
            texts = sorted(host.text("hub_run", run_id=run) for run in runs)
            return not any("still going" in text for text in texts) and texts

        with redis():
            refused, done = until(endings, 60)
    assert ("1 calls a minute" in refused, done, calls(tmp_path)) == (True, "changed by s", ["once"])


def test_a_run_waits_for_the_redis_that_counts_its_quota(make_hub, tmp_path, redis):
    quotas = {"callers": {"*": 1000}, "shared": redis.url}
    hub = make_hub(**config_of(tmp_path, [step("change", "debit"), PAUSE, step("change", "credit")], quotas=quotas))
    with redis():
        run = hub.workflows["job"].start("go")
        until(lambda: calls(tmp_path, "sleep"), 60)
    assert hub.runs.result(run.id, timeout=5).status == "running"
    with redis():
        assert (run.result().status, calls(tmp_path, "change")) == ("done", ["debit", "credit"])


def test_a_write_in_flight_gets_longer_to_finish_than_a_read(make_hub, monkeypatch):
    monkeypatch.setattr("requisite_hub.runs.durable._DRAIN_READS", 0.3)
    written = []

    def write(text):
        written.append("begun")
        time.sleep(2)
        return "written"

    with make_hub() as first:
        run = first.add(Workflow("job", durable=True).add(write)).start("go")
        until(lambda: written)
    second = make_hub()
    second.add(Workflow("job", durable=True).add(write))
    assert (second.runs.result(run.id).content, written) == ("written", ["begun"])


def test_a_hosts_run_goes_on_only_in_the_folder_that_it_began_in(tmp_path):
    config = write_job(tmp_path, [PAUSE, step("change", "once")], wait=0)
    for name in ("ours", "other"):
        (tmp_path / name).mkdir()
    with raw_host(config, cwd=tmp_path / "other") as other:
        with raw_host(config, cwd=tmp_path / "ours") as host:
            run = host.call("job", prompt="go")["structuredContent"]["run_id"]
            host.process.kill()
        for _ in range(4):
            assert other.call("hub_run", run_id=run)["structuredContent"]["status"] == "running"
        with raw_host(config, cwd=tmp_path / "ours"):
            until(lambda: other.text("hub_run", run_id=run) == "changed by s", 60)
    assert calls(tmp_path, "change") == ["once"]
