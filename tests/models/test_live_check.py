"""`check --live` makes a tiny exchange with each model in use, and only when it may."""

import os

import pytest

from tests.support.hubs import cli, write_config
from tests.support.model_servers import Failure, Reply, model_server

pytestmark = pytest.mark.slow


def test_each_model_is_tried_once_and_a_broken_standby_is_named(tmp_path, host):
    with model_server() as standby, model_server() as plain:
        config = write_config(
            tmp_path,
            providers={
                "good": host.provider("anthropic"),
                "bad": standby.provider("chat"),
                "plain": plain.provider("chat"),
            },
            agents={
                "one": {"model": ["good:claude-x", "bad:m"]},
                "two": {"model": "good:claude-x"},
                "three": {"model": "plain:m", "extra": {"seed": 7}},
            },
        )
        unasked = cli("check", "--live", "--config", config, env=dict(os.environ))
        assert (unasked.returncode != 0, "--yes" in unasked.stdout + unasked.stderr, len(host.seen)) == (True, True, 0)
        host.will(Reply(calls=[("get_code", {"door": "front"})], thinking="Hm"))
        standby.will(Failure(401, "no such key"))
        done = cli("check", "--live", "--yes", "--config", config, env=dict(os.environ))
    said = " ".join(done.stdout.split())
    assert (done.returncode, len(host.seen)) == (1, 2)
    assert plain.last["seed"] == 7
    assert "good:claude-x called the tool and answered" in said
    assert "bad:m failed (401): no such key" in said
    assert "plain:m answered, but did not call the tool" in said
