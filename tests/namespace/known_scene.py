"""Calls every known server through the hub, and prints what came back. It runs in a network namespace of its own.

There, the services' own names lead to one stand-in on loopback, so the real packages run unchanged.
"""

import datetime
import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from requisite_hub import Hub

NAMES = [
    "api.search.brave.com",
    "api.tavily.com",
    "api.exa.ai",
    "html.duckduckgo.com",
    "api.open-meteo.com",
    "geocoding-api.open-meteo.com",
    "stand-in.example",
]
HERE = "http://stand-in.example"
PAGE = f"{HERE}/page"
WORDS = "Otters hold hands while they sleep, so that the current does not carry them apart. " * 8
HITS = [
    {"title": "Otters", "url": "https://zoo.example/otters", "snippet": "They hold hands."},
    {"title": "Sea: otters & kelp", "url": "https://sea.example/a?b=1", "snippet": "Kelp is their anchor."},
]
UNTIDY = [
    HITS[0],
    {"title": "Otters\nand kelp", "url": "https://sea.example/a b.pdf", "snippet": "Why:\n\n1. Kelp is an anchor."},
    HITS[1],
]
LONG = [{**HITS[0], "url": "https://zoo.example/" + "otter-" * 30}]
NOW = {"temperature_2m": -3.5, "apparent_temperature": -7.0, "relative_humidity_2m": 81, "wind_speed_10m": 12.0}


class StandIn(BaseHTTPRequestHandler):
    failing = False
    seen = []  # noqa: RUF012

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length") or 0)).decode()
        asked = {key: values[0] for key, values in parse_qs(address.query or body).items()}
        if body.startswith("{"):
            asked = json.loads(body)
        self.seen.append(asked)
        answer = {"error": "Service Unavailable"} if self.failing else self.answer(address.path, asked)
        data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(503 if self.failing else 404 if answer is None else 200)
        self.send_header("content-type", "text/html" if isinstance(answer, str) else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def answer(self, path, asked):
        def hits(snippet):
            query = asked.get("query") or asked.get("q")
            found = {"nothing": [], "blocked": [], "untidy": UNTIDY, "long": LONG}.get(query, HITS)
            return [{"title": hit["title"], "url": hit["url"], snippet: hit["snippet"], "score": 1} for hit in found]

        match self.headers["host"], path:
            case "api.search.brave.com", _:
                return {"web": {"results": hits("description")}}
            case "api.tavily.com", "/extract":
                return {"results": [{"url": asked["urls"][0], "raw_content": WORDS}], "failed_results": []}
            case "api.exa.ai", _:
                return {"results": [{**hit, "highlights": [hit["text"]]} for hit in hits("text")]}
            case "html.duckduckgo.com", _:
                row = '<div class="result"><h2 class="result__title"><a href="{url}">{title}</a></h2>'
                row += '<a class="result__snippet">{snippet}</a></div>'
                return f"<html><body>{''.join(row.format(**hit) for hit in hits('snippet'))}</body></html>"
            case _, "/search":
                failed = [["google", "CAPTCHA"]] if asked.get("q") in ("blocked", "untidy") else []
                return {"query": "q", "results": hits("content"), "unresponsive_engines": failed}
            case _, "/v2/search":
                return {"success": True, "data": {"web": hits("description")}}
            case _, "/v2/scrape":
                page = {"title": "Otters", "statusCode": 404 if asked["url"].endswith("/gone") else 200}
                return {"success": True, "data": {"markdown": WORDS, "metadata": page}}
            case _, "/blank":
                return "<html><body><div id=app></div></body></html>"
            case _, "/page":
                return f"<html><head><title>Otters</title></head><body><article><p>{WORDS}</p></article></body></html>"
            case _, "/v1/search":
                return {"results": [{"name": "Oslo", "latitude": 59.9, "longitude": 10.7}]}
            case _, "/v1/forecast":
                time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:00")
                now = {key: NOW.get(key, 3) for key in f"{asked.get('current')},{asked.get('hourly')}".split(",")}
                now["time"] = time
                daily = {key: [3] for key in asked.get("daily", "").split(",")} | {"time": [time[:10]]}
                return {"current": now, "hourly": {key: [value] for key, value in now.items()}, "daily": daily}
        return None

    def log_message(self, *_):
        pass


def set_the_scene(folder):
    """Return the variables that make a server trust the stand-in."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(NAMES)}\n")
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    names = f"subjectAltName={','.join(f'DNS:{name}' for name in NAMES)}"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=stand-in", "-addext", names]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    for port in (80, 443):
        server = ThreadingHTTPServer(("127.0.0.1", port), StandIn)
        if port == 443:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return dict.fromkeys(
        ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "DDG_CA_CERTS"), str(certificate)
    )


def outcome(result):
    return {"source": result.source, "structured": result.structured, "text": result.text, "error": result.is_error}


def main(folder):
    trust = set_the_scene(folder)
    report = {}
    for package, settings in json.loads((folder / "servers.json").read_text()).items():
        if "command" in settings:
            settings |= {"env": trust | settings.get("env", {}), "start_timeout": 120}
        # Whatever it is called, the server is found. The built-ins come after it, and must not get the call.
        (folder / "hub.json").write_text(json.dumps({"mcpServers": {"mine": settings}}))
        with Hub.from_file(folder / "hub.json") as hub:
            hub.status(wait=120)
            for name, arguments in json.loads((folder / "calls.json").read_text())[package]:
                tools = hub.requires(name)
                StandIn.seen.clear()
                row = outcome(tools.call(name, arguments)) | {"sent": list(StandIn.seen)}
                report[f"{package} {name}"] = row
                if name == "internet_search":
                    for query in ("nothing", "untidy", "long", "blocked"):
                        row[query] = outcome(tools.call(name, query=query))
                if name in ("internet_search", "weather"):
                    StandIn.failing = True
                    row["outage"] = outcome(tools.call(name, {key: "other" for key in arguments if key != "limit"}))
                    StandIn.failing = False
                if name == "fetch":
                    row["file"] = outcome(tools.call(name, url="file:///etc/hosts"))
                    row["spaced"] = outcome(tools.call(name, url=f"{PAGE}?q=a b"))
                    row["gone"] = outcome(tools.call(name, url=f"{HERE}/gone"))
                    row["blank"] = outcome(tools.call(name, url=f"{HERE}/blank"))
                    row["past the end"] = outcome(tools.call(name, url=PAGE, start_index=9999))
    (folder / "report.json").write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
