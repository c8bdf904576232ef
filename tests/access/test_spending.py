"""What a provider charges for counts against a caller's day, even where it reports nothing or gives no answer."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support import loopback


@pytest.mark.slow
@pytest.mark.parametrize(("content", "finish"), [("Hello.", "stop"), (None, "content_filter")])
def test_an_answer_without_usage_and_a_refusal_are_charged(make_hub, content, finish):
    asked = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["content-length"])))
            choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": finish}
            body = json.dumps({"model": "m", "choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with loopback.serving(Provider) as provider:
        hub = make_hub(
            providers={"own": {"base_url": provider.url, "prices": {"m": {"input": 1, "output": 1}}}},
            agents={"clerk": {"model": "own:m"}},
            quotas={"usd_per_day": {"*": 0.001}},
        )
        told = [hub.as_caller("ada").requires().call("clerk", prompt="word " * 2000).text for _ in range(2)]
    assert len(asked) == 1 and "ada has spent" in told[1]
