"""An OAuth issuer on loopback, and at /mcp a server that takes its tokens and says whose each is."""

import base64
import contextlib
import hashlib
import json
import secrets
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import loopback


class Issuer:
    def __init__(self, url):
        self.url, self.lifetime = url, 3600
        self.codes, self.refresh_tokens, self.access_tokens = {}, {}, {}
        self.grants, self.seen = [], []
        """Each grant type asked for, and each Authorization header that /mcp got."""
        self.rotate()

    def rotate(self):
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(4)

    def jwt(self, **claims):
        claims = {"iss": self.url, "aud": "hub", "exp": time.time() + 600, **claims}
        return jwt.encode(claims, self.key, "ES256", {"kid": self.key_id})

    def get(self, path, query, headers):
        if path.startswith("/.well-known/oauth-protected-resource"):
            return 200, {"resource": f"{self.url}/mcp", "authorization_servers": [self.url]}
        if path.startswith("/.well-known/"):
            endpoints = {
                f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "registration")
            }
            supports = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            supports["authorization_response_iss_parameter_supported"] = True
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints, **supports}
        if path == "/keys":
            return 200, {
                "keys": [jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True) | {"kid": self.key_id}]
            }
        if path == "/authorization":  # The browser says who is at it in a header, where a real one has a cookie.
            self.codes[code := secrets.token_hex(8)] = headers.get("x-user", "someone"), query["code_challenge"]
            back = urlencode({"code": code, "state": query["state"], "iss": self.url})
            return 302, {}, {"location": f"{query['redirect_uri']}?{back}"}
        return 405, {}

    def post(self, path, body, headers):
        if path == "/registration":
            return 201, {**json.loads(body), "client_id": secrets.token_hex(4)}
        return self.token(dict(parse_qsl(body)), headers) if path == "/token" else self.mcp(json.loads(body), headers)

    def token(self, form, headers):
        self.grants.append(form["grant_type"])
        user = None
        if form["grant_type"] == "authorization_code":
            user, challenge = self.codes.pop(form["code"])
            assert (
                base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
                == challenge
            )
        elif form["grant_type"] == "refresh_token":
            time.sleep(0.2)  # Long enough for others to try too.
            user = self.refresh_tokens.pop(form["refresh_token"], None)
        elif headers.get("authorization") == f"Basic {base64.b64encode(b'robot:robot-secret').decode()}":
            user = "robot"
        if user is None:
            return 400, {"error": "invalid_grant"}
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access_tokens[access], self.refresh_tokens[refresh] = (user, time.time() + self.lifetime), user
        return 200, {
            "access_token": access,
            "refresh_token": refresh,
            "token_type": "Bearer",
            "expires_in": self.lifetime,
        }

    def mcp(self, message, headers):
        self.seen.append(headers.get("authorization", ""))
        user, ends = self.access_tokens.get(self.seen[-1].removeprefix("Bearer "), (None, 0))
        if time.time() >= ends:
            return (
                401,
                {},
                {"www-authenticate": f'Bearer resource_metadata="{self.url}/.well-known/oauth-protected-resource/mcp"'},
            )
        results = {
            "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
            "tools/list": {
                "tools": [{"name": "whoami", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]
            },
            "tools/call": {"content": [{"type": "text", "text": user}]},
        }
        if message["method"] not in results:
            return 404, {
                "jsonrpc": "2.0",
                "id": message.get("id"),
                "error": {"code": -32601, "message": "No such method"},
            }
        return 200, {
            "jsonrpc": "2.0",
            "id": message["id"],
            "result": {"resultType": "complete", **results[message["method"]]},
        }


@contextlib.contextmanager
def issuing():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            self.reply(*issuer.get(address.path, dict(parse_qsl(address.query)), self.headers))

        def do_POST(self):
            self.reply(
                *issuer.post(self.path, self.rfile.read(int(self.headers["content-length"])).decode(), self.headers)
            )

        def reply(self, status, body, headers=None):
            data = json.dumps(body).encode()
            self.send_response(status)
            for name, value in {
                "content-type": "application/json",
                "content-length": len(data),
                **(headers or {}),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with loopback.serving(Handler) as server:
        issuer = Issuer(server.url)
        yield issuer
