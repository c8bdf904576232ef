import asyncio
import secrets
import subprocess
import sys
import time

import pytest

from requisite_hub import ConfigError, LimitError, RateLimiter
from tests.support.hubs import free_port

pytestmark = pytest.mark.anyio
STORES = [pytest.param(name, marks=pytest.mark.slow) for name in ("redis", "postgres")]


@pytest.fixture(params=[None, *STORES])
def shared(request):
    return request.param and request.getfixturevalue(request.param)


async def admitted(*limiters):
    outcomes = await asyncio.gather(*(limiter.acquire() for limiter in limiters), return_exceptions=True)
    assert all(outcome is None or "is reached" in str(outcome) for outcome in outcomes), outcomes
    return outcomes.count(None)


async def test_one_key_is_one_count(shared):
    key = f"it's {secrets.token_hex()}"
    assert await admitted(*(RateLimiter(5, max_wait=1, key=key, shared=shared) for _ in range(40))) == 5
    assert await admitted(RateLimiter(5, max_wait=1, key=key + "2", shared=shared)) == 1


async def test_a_request_waits_for_the_window_to_move_on(shared):
    limiter = RateLimiter(2, key=secrets.token_hex(), shared=shared)
    limiter.window, started = 0.2, time.monotonic()
    assert await admitted(*[limiter] * 5) == 5
    assert time.monotonic() - started >= 0.39


@pytest.mark.parametrize("shared", STORES, indirect=True)
def test_processes_count_together(shared):
    program = f"""
import asyncio
from requisite_hub import RateLimiter
async def main():
    limiter = RateLimiter(25, max_wait=0, shared={shared!r})
    print((await asyncio.gather(*(limiter.acquire() for _ in range(20)), return_exceptions=True)).count(None))
asyncio.run(main())
"""
    children = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in range(3)]
    assert sum(int(child.communicate()[0]) for child in children) == 25


@pytest.mark.slow
async def test_a_dropped_connection_is_made_again(postgres):
    import psycopg

    limiter = RateLimiter(2, max_wait=0, shared=postgres)
    await limiter.acquire()
    with psycopg.connect(postgres) as admin:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        admin.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    assert await admitted(limiter, limiter) == 1


async def test_a_store_that_is_down_refuses():
    with pytest.raises(LimitError, match="cannot be counted") as raised:
        await RateLimiter(1, shared=f"postgresql://me:hunter22@127.0.0.1:{free_port()}/x").acquire()
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize("arguments", [{"per_minute": 0}, {"max_wait": -1}, {"shared": "sqlite:///x"}])
def test_wrong_limits(arguments):
    with pytest.raises(ConfigError):
        RateLimiter(**{"per_minute": 1, **arguments})
