"""Real Postgres and Redis servers, started from whatever is on PATH and stopped after the tests."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile

import psutil
import pytest

from tests.support.hubs import free_port, listening, running, until

_NO_POSTGRES = "needs Postgres: put initdb and postgres on PATH"


def needs(found, why):
    """Skip a test for want of a program or service, except in CI, where that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
    return found


class PostgresServer:
    """A server that can be stopped and started again, with its data kept."""

    def __init__(self, folder):
        # Postgres refuses to run as root.
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(folder, "nobody")
        self._quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder, **user}
        self._port = str(free_port())
        self.url = f"postgresql://hub@127.0.0.1:{self._port}"
        initdb = ["initdb", "-D", "data", "-U", "hub", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(initdb, check=True, **self._quiet)

    def start(self):
        options = ["-p", self._port, "-h", "127.0.0.1", "-k", "", "-F", "-N", "300"]
        self._process = subprocess.Popen(["postgres", "-D", "data", *options], **self._quiet)
        ready = ["pg_isready", "-h", "127.0.0.1", "-p", self._port]
        until(lambda: subprocess.run(ready, **self._quiet).returncode == 0, 60)

    def stop(self):
        """As in a crash: connections are cut, and the next start recovers."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(30)

    @contextlib.contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        everyone = [server, *server.children()]
        try:
            for process in everyone:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in everyone:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()


@contextlib.contextmanager
def started_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    needs(shutil.which("initdb"), _NO_POSTGRES)
    with started_postgres() as server:
        yield server.url


@pytest.fixture
def own_postgres():
    """A server for one test to stop or freeze. Its database is `postgres`."""
    needs(shutil.which("initdb"), _NO_POSTGRES)
    with started_postgres() as server:
        yield server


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
