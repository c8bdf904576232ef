"""A hub in the test's own process, reached over HTTP as a host would reach it."""

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from tests.support.raw import RawHttp


def mounted(hub, **options):
    """Use it in a `with` block."""
    return TestClient(Starlette(routes=[Mount("", hub.asgi(**options))]), base_url="http://127.0.0.1")


def host_of(web, token=None, *, new=True, **headers):
    host = RawHttp("/mcp", new, headers={"authorization": f"Bearer {token}", **headers})
    host.post = web.post
    return host
