"""Real Postgres and Redis servers, started from whatever is on PATH and stopped after the tests."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile

import pytest

from tests.support.hubs import free_port, listening, running, until


def needs(found, why):
    """Skip a test for want of a program or service, except in CI, where that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
    return found


@pytest.fixture(scope="session")
def postgres_server():
    needs(shutil.which("initdb"), "needs Postgres: put initdb and postgres on PATH")
    # Postgres refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder, **user}
        subprocess.run(["initdb", "-D", "data", "-U", "hub", "-A", "trust", "-E", "UTF8", "-N"], check=True, **quiet)
        options = ["-p", port, "-h", "127.0.0.1", "-k", "", "-F", "-N", "300"]
        with running(["postgres", "-D", "data", *options], **quiet) as process:
            until(
                lambda: subprocess.run(["pg_isready", "-h", "127.0.0.1", "-p", str(port)], **quiet).returncode == 0, 60
            )
            yield f"postgresql://hub@127.0.0.1:{port}"
            process.send_signal(signal.SIGQUIT)


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database."""
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture
def redis():
    """The URL of an empty Redis."""
    program = needs(
        shutil.which("valkey-server") or shutil.which("redis-server"), "needs valkey-server or redis-server on PATH"
    )
    port = free_port()
    with running([program, "--port", port, "--bind", "127.0.0.1", "--save", ""], stdout=subprocess.DEVNULL):
        until(lambda: listening(port))
        yield f"redis://127.0.0.1:{port}"
