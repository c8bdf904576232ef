import contextlib
import gc
import os
import re
import signal

import pytest
from hypothesis import settings

from requisite_hub import Hub
from requisite_hub._runtime import redaction
from tests.support.hubs import write_config

pytest_plugins = ["tests.support.services"]
_PERSONAL = re.compile(
    r".*_(API_KEY|BASE_URL)|MODEL|DEFAULT_PROVIDER|TEMPERATURE|HF_TOKEN"
    r"|(RATE_LIMIT|AWS|AZURE|GOOGLE|REQUISITE_HUB_CONFIG|REQUISITE_HUB_HOST).*"
)
# Started in the background, the tests inherit an ignored Ctrl-C, and so would the commands that they interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that the tests have imported.


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has a hub home of its own, and none of the developer's keys or settings."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if _PERSONAL.fullmatch(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("REQUISITE_HUB_HOME", str(folder))
    monkeypatch.setenv("REQUISITE_HUB_EMBEDDINGS", "off")  # Or searching would download a model.
    # Or cloud libraries would ask the network for this machine's identity.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(redaction, "_known", redaction._known)  # One test's secrets may be words in another's messages.
    return folder


@pytest.fixture
def make_hub(tmp_path):
    """Makes hubs from config keys, and closes them after the test."""
    with contextlib.ExitStack() as stack:

        def make(*, profile=None, approve=None, **config):
            hub = Hub.from_file(write_config(tmp_path, **config), profile=profile, approve=approve)
            stack.callback(hub.close)
            return hub

        yield make
