"""Every name resolves through a fake, and only ever to this test's own server."""

import gzip
import json
import socket
from ipaddress import ip_address

import pytest

from requisite_hub import CapabilityError
from requisite_hub_servers.support.addresses import is_public
from tests.support.builtins import builtin, site

HTML = {"Content-Type": "text/html"}
PAGE = """<html><head><title>Café</title><style>p {}</style></head>
<body><h1>Menu</h1><script>track()</script><p>See <a href="more">more</a>.</p></body></html>"""


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    asked = []

    def resolve(host, port, *_, **__):
        asked.append(host)
        if host not in ("docs.test", "other.test", "inner.test", "127.0.0.1", "localhost"):
            raise socket.gaierror("unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


@pytest.fixture
def own():
    with site({"/a/page": (200, HTML, PAGE), "/echo": lambda request: (201, {"X-Seen": "1"}, request.body)}) as own:
        own.docs = f"http://docs.test:{own.port}"
        yield own


@pytest.fixture
def web(make_hub, own):
    return builtin(make_hub, "web", allow_private=[f"docs.test:{own.port}", "other.test"])


def test_a_page_as_markdown(web, own, lookups):
    page = web("fetch", url=f"{own.docs}/a/page")
    assert (page["title"], page["markdown"]) == ("Café", f"# Menu\n\nSee [more]({own.docs}/a/more).")
    # One look-up: the answer that was checked is the one that is used.
    assert lookups == ["docs.test"] and own.requests[0].headers["Host"] == f"docs.test:{own.port}"
    part = web("fetch", url=f"{own.docs}/a/page", start=2, length=4)
    assert (part["markdown"], part["next_start"]) == ("Menu", 6)


@pytest.mark.parametrize(
    "route",
    [
        (200, {"Content-Type": "text/html; charset=iso-8859-1"}, "<p>“café”</p>".encode("cp1252")),
        (200, HTML, '<meta charset="windows-1252"><p>“café”</p>'.encode("cp1252")),
        (200, {"Content-Type": "text/plain"}, "“café”".encode("utf-16")),
        (200, {"Content-Type": "text/html; charset=nonsense"}, "<p>“café”</p>"),
        (200, {**HTML, "Content-Encoding": "gzip"}, gzip.compress("<p>“café”</p>".encode(), mtime=0)),
    ],
)
def test_declared_encodings(web, own, route):
    own.routes["/"] = route
    assert web("fetch", url=own.docs)["markdown"] == "“café”"


def test_get_and_post(web, own):
    assert web("get", url=f"{own.docs}/absent")["status"] == 404
    answer = web("post", url=f"{own.docs}/echo", json={"a": "é"})
    assert (answer["status"], answer["headers"]["x-seen"], json.loads(answer["body"])) == (201, "1", {"a": "é"})
    assert own.requests[-1].headers["Content-Type"] == "application/json"
    web("post", url=f"{own.docs}/echo", body="a,b", headers={"Content-Type": "text/csv"})
    assert own.requests[-1].headers.get_all("Content-Type") == ["text/csv"]


def test_loopback_is_refused_by_address_and_by_name(make_hub, own):
    web = builtin(make_hub, "web")
    for host in ("127.0.0.1", "localhost", "docs.test", "user@inner.test"):
        for tool in ("fetch", "get", "post"):
            assert "allow_private" in web.error(tool, url=f"http://{host}:{own.port}/echo")
    assert own.requests == []
    assert builtin(make_hub, "web", allow_private="127.0.0.0/8")("get", url=f"{own.url}/echo")["status"] == 201


def test_an_allowed_port_allows_no_other(web):
    with site({}) as second:
        assert "refused" in web.error("get", url=f"http://docs.test:{second.port}/")
        assert second.requests == []


def test_each_redirect_is_checked(web, own):
    for target in (f"http://inner.test:{own.port}/echo", f"{own.url}/echo"):
        own.routes["/go"] = 302, {"Location": target}, ""
        assert "refused" in web.error("fetch", url=f"{own.docs}/go")
    own.routes["/go"] = 302, {"Location": "file:///absent"}, ""
    assert "not a web address" in web.error("fetch", url=f"{own.docs}/go")
    own.routes["/go"] = 302, {"Location": "/go"}, ""
    assert "more than 10" in web.error("fetch", url=f"{own.docs}/go")
    assert {request.path for request in own.requests} == {"/go"}


def test_headers_follow_a_redirect_only_within_a_site(web, own):
    own.routes["/near"] = 307, {"Location": "/echo"}, ""
    own.routes["/far"] = 303, {"Location": f"http://other.test:{own.port}/echo"}, ""
    for path, expected in (("near", ("POST", b"x", "hush")), ("far", ("GET", b"", None))):
        web("post", url=f"{own.docs}/{path}", body="x", headers={"X-Key": "hush"})
        last = own.requests[-1]
        assert (last.method, last.body, last.headers["X-Key"]) == expected


def test_what_cannot_be_fetched_says_why(web, own, make_hub):
    own.routes["/bomb"] = 200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 30 * 2**20, 1)
    own.routes["/image"] = 200, {"Content-Type": "image/png"}, b"\x89PNG"
    assert "larger than 10 MB" in web.error("get", url=f"{own.docs}/bomb")
    assert "image/png" in web.error("fetch", url=f"{own.docs}/image")
    assert "status 404" in web.error("fetch", url=f"{own.docs}/absent")
    assert "cannot be found" in web.error("fetch", url="http://absent.test/")
    assert "https://" in web.error("fetch", url="docs.test")
    assert "set for you" in web.error("get", url=own.docs, headers={"Host": "inner.test"})
    assert "failed" in web.error("get", url=own.docs, headers={"A": "b\r\nC: d"})
    with pytest.raises(CapabilityError, match="allow_private"):
        builtin(make_hub, "web", allow_private=["http://docs.test/"])


def test_which_addresses_are_public():
    """Arithmetic on addresses: nothing is looked up or sent."""
    closed = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.16.0.1 192.168.0.1 224.0.0.1 255.255.255.255"
    closed += " :: ::1 fe80::1 fd12::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    assert [text for text in closed.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in ("11.0.0.1", "2a00::1", "64:ff9b::11.0.0.1"))


def test_a_page_loses_only_its_navigation(web, own):
    page = "<nav>Home</nav><header><h1>Title</h1></header><form><p>10<sup>3</sup> H<sub>2</sub>O</p></form>"
    own.routes["/"] = 200, HTML, page
    assert web("fetch", url=own.docs)["markdown"] == "# Title\n\n10<sup>3</sup> H<sub>2</sub>O"
    own.routes["/"] = 200, HTML, "<div id=app></div><script>show()</script>"
    assert "may need scripts" in web("fetch", url=own.docs)["markdown"]


def test_a_page_keeps_what_a_reader_can_open(web, own):
    own.routes["/"] = 200, HTML, "<hr><p>First</p><hr><p>Second</p>"
    assert web("fetch", url=own.docs)["markdown"].split() == ["---", "First", "---", "Second"]
    page = (
        '<body style="display:none"><div role="tabpanel" hidden>Linux</div><div style="display: none" role=tabpanel>'
        'Windows</div><div hidden="until-found">Answer</div><div hidden>Sold out</div></body>'
    )
    own.routes["/"] = 200, HTML, page
    assert web("fetch", url=own.docs)["markdown"].split() == ["Linux", "Windows", "Answer"]
