"""Runs that start by themselves."""

import threading
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from requisite_hub import Workflow
from requisite_hub._runtime import portal
from requisite_hub.config.schedules import ScheduleSettings
from requisite_hub.errors import ConfigError
from tests.support.durable import serving
from tests.support.hubs import until

YEARLY = {"cron": "0 0 1 1 *", "input": "go", "caller": "night"}


def stored(hub, statement):
    records = portal.run(hub.engine.runner.runs.supervisor()).records
    return portal.run(records.database.execute(None, statement))


def make_it_overdue(hub):
    until(lambda: hub.runs.schedules() and stored(hub, "UPDATE run_schedules SET due = 1 RETURNING name"))


@pytest.mark.slow
def test_many_missed_firings_are_one_run_on_one_hub_as_its_caller_and_never_overlap(hub_on_each_store):
    fired, go = [], threading.Event()

    def work(text):
        fired.append(text)
        assert go.wait(60)

    hubs = [serving(hub_on_each_store()) for _ in range(2)]
    for hub in hubs:
        hub.add(Workflow("nightly", durable=True, schedule=YEARLY).add(work))
    make_it_overdue(hubs[0])
    until(lambda: fired)
    (schedule,) = hubs[1].runs.schedules()
    (run,) = hubs[1].runs.list()
    assert (run["caller"], run["scheduled"], schedule["last_run"]) == ("night", True, run["id"])
    assert schedule["next"] > time.time()
    make_it_overdue(hubs[0])
    assert portal.run(portal.run(hubs[0].engine.runner.runs.supervisor()).schedules.fire()) == []
    go.set()
    until(lambda: len(hubs[0].runs.list(status="done")) == 2)
    assert fired == ["go", "go"] and hubs[0].runs.schedules()[0]["next"] > time.time()


def test_a_schedule_that_leaves_the_config_is_deleted(make_hub):
    job = {"steps": [{"ask": "Well?"}], "durable": True, "schedule": YEARLY}
    with serving(make_hub(workflows={"job": job})) as first:
        until(lambda: first.runs.schedules() and stored(first, "SELECT name FROM run_schedules"))
    second = serving(make_hub())
    until(lambda: not stored(second, "SELECT name FROM run_schedules"))


def test_a_firing_that_was_missed_is_kept_for_a_workflow_that_is_added_after_the_hub_has_begun_to_serve(make_hub):
    fired = []

    def nightly():
        return Workflow("nightly", durable=True, schedule=YEARLY).add(fired.append)

    with serving(make_hub()) as first:
        first.add(nightly())
        until(lambda: first.runs.schedules() and stored(first, "SELECT name FROM run_schedules"))
    second = make_hub()
    stored(second, "UPDATE run_schedules SET due = 1 RETURNING name")
    serving(second).add(Workflow("other", durable=True).add(str.upper))
    until(lambda: not stored(second, "SELECT name FROM run_schedules"))
    second.add(nightly())
    until(lambda: fired == ["go"])


@pytest.mark.slow
def test_a_cron_with_seconds_fires_each_time_while_a_hub_serves_and_not_in_a_script(make_hub):
    fired, hub = [], make_hub()
    flow = hub.add(Workflow("often", durable=True, schedule={"cron": "* * * * * *", "input": "tick"}).add(fired.append))
    flow.run("by hand")
    time.sleep(1.5)
    assert fired == ["by hand"]
    serving(hub)
    until(lambda: fired.count("tick") >= 3)
    seconds = [int(run["started"]) for run in hub.runs.list() if run["scheduled"]]
    assert len(seconds) == len(set(seconds))


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 2 * * *", "2027-01-05 12:00", ["01-06 02:00 +0100", "01-07 02:00 +0100"]),
        ("30 2 * * *", "2027-03-27 12:00", ["03-28 03:00 +0200", "03-29 02:30 +0200"]),
        ("30 2 * * *", "2027-10-30 12:00", ["10-31 02:30 +0200", "11-01 02:30 +0100"]),
        ("30 * * * *", "2027-10-31 02:00", ["10-31 02:30 +0200", "10-31 02:30 +0100"]),
        ("0 9-9 * * MON-MON", "2027-01-05 12:00", ["01-11 09:00 +0100", "01-18 09:00 +0100"]),
    ],
    ids=["usual", "the hour is skipped", "the hour comes twice", "hourly", "a range of one"],
)
def test_a_time_of_day_comes_once_a_day_in_its_zone(cron, after, expected):
    oslo, schedule = ZoneInfo("Europe/Oslo"), ScheduleSettings(cron=cron, timezone="Europe/Oslo")
    first = schedule.next_after(datetime.fromisoformat(after).replace(tzinfo=oslo).timestamp())
    times = [datetime.fromtimestamp(moment, oslo) for moment in (first, schedule.next_after(first + 0.3))]
    assert [moment.strftime("%m-%d %H:%M %z") for moment in times] == expected


@pytest.mark.parametrize(
    ("schedule", "said"),
    [
        ({"cron": "every night"}, "names no time"),
        ({"cron": "0 0 30 2 *"}, "names no time"),
        ({"cron": "0 0 2 1 1 * 2098"}, "takes no year"),
        ({"cron": "R R(0-5) * * *"}, "random time"),
        ({"cron": "0 2 * * *", "timezone": "Oslo"}, "no time zone"),
    ],
)
def test_a_slip_in_a_schedule_is_refused_at_once(schedule, said):
    with pytest.raises(ConfigError, match=said):
        Workflow("job", durable=True, schedule=schedule)
