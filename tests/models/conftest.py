import os

import pytest

from requisite_hub import AI
from requisite_hub.models import managed
from requisite_hub.models.presets import PRESETS
from tests.support.model_servers import WIRES, model_server

collect_ignore = [] if os.environ.get("REQUISITE_HUB_LOCAL_MODEL") else ["test_local_model.py"]


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    """No .env of the developer's, and no long pauses between tries."""
    monkeypatch.chdir(tmp_path)
    # The clouds' libraries would otherwise ask the machine's metadata service for an identity.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(managed, "FIRST_PAUSE", 0.001)


@pytest.fixture
def host():
    with model_server() as server:
        yield server
    # The adapters mend much that is refused, which would hide a request that was wrong at first.
    assert not server.refused


@pytest.fixture
def preset(host):
    """Makes an `AI` on a preset, with the test's server in its host's place and as strict as that host."""

    def make(name, **more):
        provider = host.imitates = name.partition(":")[0]
        path = "" if PRESETS[provider].get("adapter") in ("anthropic", "gemini") else "/v1"
        return AI(name, **{"base_url": host.url + path, "api_key": "key-of-the-test", "retries": 0, **more})

    return make


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def make_ai(host, wire):
    return lambda **more: AI("m", provider=wire, **host.provider(wire, **{"api_key": "key-of-the-test", **more}))


@pytest.fixture
def ai(make_ai):
    return make_ai()
