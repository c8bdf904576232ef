import contextlib
import os

import pytest

from tests.support.hubs import VERSION_OF, full_server, http_hub, remote_server, until, write_config
from tests.support.raw import RawHttp


@pytest.fixture(scope="package")
def hub_url(tmp_path_factory):
    """One hub in front of the SDK's server in each era, on each transport. Their names say which."""
    folder = tmp_path_factory.mktemp("relay")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(remote_server("remote"))
        servers = {era: full_server(era, era) for era in VERSION_OF}
        servers |= {f"{era}-http": {"url": url, "protocol": version} for era, version in VERSION_OF.items()}
        servers["old-sse"] = {"url": stack.enter_context(remote_server("sse", "sse")), "protocol": VERSION_OF["old"]}
        # Hosts share each server here, which is the harder case: the hub has to tell their questions apart.
        servers = {name: {**entry, "isolation": "caller"} for name, entry in servers.items()}
        env = os.environ | {"REQUISITE_HUB_HOME": str(folder)}
        hub = stack.enter_context(http_hub(write_config(folder, mcpServers=servers), env=env))
        status = RawHttp(hub.url, new=True)
        until(lambda: status.text("hub_status").count("ready") == len(servers), 60)
        yield hub.url
