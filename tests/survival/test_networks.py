"""Proxies and private certificate authorities, as companies set them."""

import base64
import contextlib
import datetime
import ipaddress
import os
import select
import socket
import ssl
from http.server import BaseHTTPRequestHandler

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from requisite_hub.upstream import http_client, network
from requisite_hub.upstream.network import proxy_for
from tests.support import loopback
from tests.support.remote import remote

PROXY = "http://proxy.example:3128"


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE", "_CA_CERTS")):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"HTTPS_PROXY": PROXY}, PROXY),
        ({"https_proxy": "proxy.example:3128"}, PROXY),
        ({"ALL_PROXY": PROXY}, PROXY),
        ({"HTTPS_PROXY": "corp\\ada:a#b/c@d%21@proxy.example"}, "http://corp%5Cada:a%23b%2Fc%40d%21@proxy.example"),
        ({"ALL_PROXY": "socks5://proxy.example"}, None),
        ({"HTTP_PROXY": PROXY}, None),
    ],
)
def test_the_usual_spellings_name_a_proxy(monkeypatch, variables, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for("https://wiki.corp.example/mcp") == proxy


@pytest.mark.parametrize(
    ("rules", "direct", "proxied"),
    [
        ("", "localhost:8000", "wiki.example"),
        ("", "[::1]", "192.0.2.1"),
        ("corp.example", "wiki.corp.example", "notcorp.example"),
        ("a.example, .corp.example", "corp.example", "corp.example.example"),
        ("a.example *.CORP.example", "wiki.corp.example", "wiki.example"),
        ("wiki.example:8443", "wiki.example:8443", "wiki.example"),
        ("wiki.example:443", "wiki.example", "wiki.example:8443"),
        ("192.0.2.0/24", "192.0.2.7", "198.51.100.7"),
        ("192.0.2.*", "192.0.2.7", "192.0.20.7"),
        ("2001:db8::/48,[2001:db8:1::1]:443", "[2001:db8:1::1]", "[2001:db8:1::2]"),
    ],
)
def test_loopback_and_the_exceptions_go_direct(monkeypatch, rules, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", rules)
    assert [proxy_for(f"https://{host}/mcp") for host in (direct, proxied)] == [None, PROXY]


def test_requests_go_through_the_proxy_and_its_failures_name_it(make_hub, monkeypatch):
    def bend(request):
        assert request.path == behind.entry["url"] and request.headers["proxy-authorization"].startswith("Basic ")
        if request.params.get("name") == "save":
            request.send(502)

    with remote() as behind, remote(bend) as proxy:
        # Both are on loopback, which the variables would never send to a proxy.
        monkeypatch.setattr(http_client, "proxy_for", lambda url: proxy.url.replace("//", "//ada:made-up@"))
        tools = make_hub(mcpServers={"r": behind.entry}).requires("r")
        assert (tools.call("r_echo").text, behind.seen) == ("done", [])
        failure = tools.call("r_save").text
    assert f"through the proxy {proxy.url.removeprefix('http://')}" in failure and "made-up" not in failure


@pytest.fixture
def private_server(tmp_path):
    """A server whose certificate is in `ca.pem` and `ca.der` alone."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "A company")])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = certificate.public_bytes(serialization.Encoding.PEM)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "ca.pem").write_bytes(pem)
    (tmp_path / "notepad.pem").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    (tmp_path / "ca.der").write_bytes(certificate.public_bytes(serialization.Encoding.DER))
    (tmp_path / "both.pem").write_bytes(pem + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "both.pem")
    with remote(tls=tls) as server:
        yield server


def test_a_ca_file_is_trusted_for_its_own_server_alone(make_hub, private_server):
    files = {"pem": "ca.pem", "notepad": "notepad.pem", "der": "ca.der", "missing": "nowhere.pem", "none": None}
    hub = make_hub(mcpServers={name: private_server.entry | {"ca_file": file} for name, file in files.items()})
    servers = hub.status(20)["servers"]
    assert [facts["state"] for facts in servers.values()] == ["ready", "ready", "ready", "down", "down"]
    assert "nowhere.pem" in servers["missing"]["problem"] and "ca_file" in servers["none"]["problem"]


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.headers["proxy-authorization"] != f"Basic {base64.b64encode(b'ada:a#b').decode()}":
            self.send_error(407)
            return
        self.server.tunnels += 1
        with socket.create_connection(self.server.target) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other_end = {far: self.connection, self.connection: far}
            while data := (end := select.select(list(other_end), [], [])[0][0]).recv(2**16):
                other_end[end].sendall(data)

    def log_message(self, *_):
        pass


def test_https_goes_through_a_proxys_tunnel_with_a_ca_file(make_hub, private_server, monkeypatch):
    monkeypatch.setattr(network, "_is_this_machine", lambda host: False)
    servers = {"r": private_server.entry | {"ca_file": "ca.pem"}}
    with loopback.serving(Tunnel) as proxy:
        proxy.daemon_threads = True
        proxy.target = private_server.server_address
        proxy.tunnels = 0
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//ada:a#b@"))
        assert make_hub(mcpServers=servers).requires("r").call("r_save").text == "done"
        assert proxy.tunnels
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//ada:wrong@"))
        problem = make_hub(mcpServers=servers).status(20)["servers"]["r"]["problem"]
    assert "HTTP 407" in problem and "wrong" not in problem


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"])
def test_the_certificates_that_other_programs_were_given_are_trusted(
    make_hub, private_server, tmp_path, monkeypatch, variable
):
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    assert make_hub(mcpServers={"r": private_server.entry}).requires("r").call("r_echo").text == "done"
