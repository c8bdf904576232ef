"""Embedders, documents and loopback stand-ins for the tests of knowledge and tool search."""

import base64
import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler

import numpy as np

from requisite_hub.knowledge import Embedder
from tests.support import loopback

TOPICS = [
    {"cat", "kitten", "feline"},
    {"refund", "refunds", "money", "reimbursed"},
    {"rain", "umbrella", "precipitation"},
    {"holiday", "vacation", "leave"},
]


def topic_vector(text, width=5):
    """Texts on one topic are close though they share no word, so a hit by meaning can be told from one by keyword."""
    words = set(re.findall(r"\w+", text.lower()))
    return [*(3.0 * bool(words & topic) for topic in TOPICS), *[0.1] * (width - len(TOPICS))]


class Topics(Embedder):
    def __init__(self, name="topics", width=5):
        self.id, self.width, self.seen, self.broken = name, width, [], False

    def vectors(self, texts, query):
        if self.broken:
            raise ConnectionError("the line is down")
        self.seen += [] if query else texts
        return [topic_vector(text, self.width) for text in texts]


def pdf(*pages):
    """A PDF with one line of text on each page."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for text in pages:
        stream = f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET"
        page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F1 3 0 R>>>>"
        objects += [
            f"<<{page}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        ]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


@contextlib.contextmanager
def json_server(answer):
    """`answer(method, path, headers, body)` gives a status and a body. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self.command, self.path, self.headers, json.loads(sent or "null"))
            data = json.dumps(body).encode()
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(data)

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with loopback.serving(Handler) as server:
        yield server.url


class EmbeddingHost:
    """Answers as OpenAI's /embeddings and Gemini's batchEmbedContents do."""

    def __init__(self):
        self.requests, self.texts, self.failures = [], [], []
        self.open = threading.Event()
        self.open.set()
        self.closes_after = None
        self.refuses = lambda texts: False

    def __call__(self, method, path, headers, body):
        self.requests.append((path, headers, body))
        if self.closes_after is not None and len(self.texts) >= self.closes_after:
            self.closes_after = None
            self.open.clear()
        self.open.wait()
        if self.failures:
            status = self.failures.pop(0)
            return status, {"error": {"code": status, "message": "not now"}}
        if path.endswith(":batchEmbedContents"):
            texts = [" ".join(part["text"] for part in one["content"]["parts"]) for one in body["requests"]]
            self.texts += texts
            return 200, {"embeddings": [{"values": topic_vector(text)} for text in texts]}
        if self.refuses(body["input"]):
            return 400, {"error": {"message": "too many, or too long"}}
        self.texts += body["input"]
        rows = [topic_vector(text) for text in body["input"]]
        if body.get("encoding_format") == "base64":
            rows = [base64.b64encode(np.array(row, "<f4").tobytes()).decode() for row in rows]
        data = [{"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(rows)]
        return 200, {"object": "list", "data": data[::-1], "model": body["model"]}


@contextlib.contextmanager
def embedding_host():
    host = EmbeddingHost()
    with json_server(host) as host.url:
        host.providers = {"near": {"base_url": f"{host.url}/v1"}}
        try:
            yield host
        finally:
            host.open.set()
