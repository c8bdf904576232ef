"""A company's network, as the usual variables describe it: which proxy to take, and which certificates to trust."""

import contextlib
import functools
import ipaddress
import os
import re
import ssl
import urllib.request
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import httpx2

from requisite_hub.errors import Unavailable

_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def network_client(ca_file: Path | None = None, timeout: float = 5) -> httpx2.AsyncClient:
    """Returns a client that reaches an issuer or a registry by the rules that hold for servers."""
    return httpx2.AsyncClient(transport=_CompanyNetwork(ca_file), trust_env=False, timeout=timeout)


class _CompanyNetwork(httpx2.AsyncBaseTransport):
    def __init__(self, ca_file: Path | None) -> None:
        self._ca_file = ca_file
        self._transports: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        certificates = trusted_certificates(self._ca_file)
        self._transports.append(httpx2.AsyncHTTPTransport(verify=certificates, proxy=proxy_for(str(request.url))))
        return await self._transports[-1].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports:
            await transport.aclose()


def trusted_certificates(ca_file: Path | None) -> ssl.SSLContext:
    """Returns the system's certificates, with those of the variables and of `ca_file`. Raises `Unavailable`."""
    extra = tuple(os.environ[name] for name in _CA_VARIABLES if os.environ.get(name))
    try:
        return _context(extra, ca_file and ca_file.read_bytes())
    except (OSError, ValueError) as error:
        raise Unavailable(f"its ca_file, {ca_file}, cannot be read as certificates: {error}") from error


@functools.cache
def _context(extra_files: tuple[str, ...], certificates: bytes | None) -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    for path in extra_files:
        with contextlib.suppress(OSError):  # It was set for another program, which would complain itself.
            context.load_verify_locations(capath=path) if Path(path).is_dir() else context.load_verify_locations(path)
    if certificates is not None:
        is_pem = b"-----BEGIN" in certificates
        context.load_verify_locations(cadata=certificates.decode("ascii", "ignore") if is_pem else certificates)
    return context


def proxy_for(url: str) -> str | None:
    """Returns the proxy through which to reach an address, or None to go there directly."""
    address = urlsplit(url)
    host = (address.hostname or "").rstrip(".")
    proxies = urllib.request.getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or _is_this_machine(host):
        return None
    port = address.port or _DEFAULT_PORTS.get(address.scheme)
    if any(_exempts(rule, host, port) for rule in re.split(r"[\s,;]+", proxies.get("no", "").lower()) if rule):
        return None
    if "no" not in proxies and urllib.request.proxy_bypass(host):  # The exceptions of macOS and Windows.
        return None
    scheme, credentials, place = _parts_of(proxy.strip())
    if scheme in _DEFAULT_PORTS:
        if not re.fullmatch(r"(\[[\w:.%]+\]|[\w.-]+)(:\d{1,5})?(/.*)?", place):
            raise Unavailable("the proxy's variable cannot be read. Write it as http://USER:PASSWORD@HOST:PORT.")
        return f"{scheme}://{credentials}{place}"
    if address.scheme in proxies:
        raise Unavailable(f"{address.scheme.upper()}_PROXY names no HTTP proxy. Name one, or put {host} in NO_PROXY.")
    return None  # A SOCKS proxy in ALL_PROXY is for the programs that speak it.


def _parts_of(proxy: str) -> tuple[str, str, str]:
    """Returns the scheme, `user:password@` and the rest. People write a password as it is, with any `#`, `/` or `@`."""
    with_scheme = re.fullmatch(r"(\w+)://(.*)", proxy)
    scheme, rest = with_scheme.groups() if with_scheme else ("http", proxy)
    written, at, place = rest.rpartition("@")
    credentials = ":".join(quote(unquote(part), safe="") for part in written.split(":", 1))
    return scheme.lower(), credentials + at, place


def _is_this_machine(host: str) -> bool:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def _exempts(rule: str, host: str, port: int | None) -> bool:
    """A rule is `*`, a domain, an address or a range, with or without a port."""
    rule = rule.rpartition("://")[2].rstrip("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", rule):
        if int(with_port[2]) != port:
            return False
        rule = with_port[1]
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule.strip("[]"), strict=False)
    if rule.endswith("*"):
        return host.startswith(rule.removesuffix("*"))
    domain = rule.lstrip("*").strip(".")
    return host == domain or host.endswith(f".{domain}")
