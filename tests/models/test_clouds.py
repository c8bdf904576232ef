"""Signing in to AWS, Azure and Google through their real libraries, whose token services are on loopback."""

import json
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler

import pytest

from requisite_hub import AI
from requisite_hub.config.loading import Config
from requisite_hub.models.errors import AuthenticationError
from requisite_hub.models.providers import Providers
from tests.support import loopback
from tests.support.model_servers import Failure

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo
    others = []

    def guarded(name, *rest, **more):
        if name != "127.0.0.1":
            others.append(name)
            raise OSError(f"{name} is not loopback")
        return resolve(name, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not others


@pytest.fixture
def issuer():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length") or 0))
            server.asked.append(self.path)
            token = {"access_token": f"token-{len(server.asked)}", "token_type": "Bearer", "expires_in": server.life}
            token["expires_on"] = int(time.time()) + server.life
            self.send_response(400 if server.refuses else 200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"error": "invalid_grant"} if server.refuses else token).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with loopback.serving(Handler) as server:
        server.asked, server.refuses, server.life = [], False, 3600
        yield server


def write_dotenv(tmp_path, **values):
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in values.items()))


@pytest.mark.parametrize("model", ["openai.gpt-oss-120b", "openai.gpt-6-luna", "anthropic.claude-sonnet-5-6"])
def test_bedrock_signs_each_request_with_iam_keys(host, tmp_path, monkeypatch, model):
    keys = {
        "AWS_ACCESS_KEY_ID": "AKIDMADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_SESSION_TOKEN": "made-up",
    }
    write_dotenv(tmp_path, AWS_REGION="eu-north-1", **keys)
    monkeypatch.setenv("ANTHROPIC_AWS_API_KEY", "of-another-service")
    ai = AI(f"bedrock:{model}", base_url=f"{host.url}/v1", identity="aws")
    assert (ai.chat("Hi"), "".join(ai.stream("Ho"))) == ("Heard: Hi", "Heard: Ho")
    first, second = (seen.headers["authorization"] for seen in host.seen)
    assert first.startswith("AWS4-HMAC-SHA256 Credential=AKIDMADEUP/")
    assert "/eu-north-1/bedrock-mantle/aws4_request" in first
    assert first != second
    assert host.seen[0].headers["x-amz-security-token"] == "made-up"


def test_a_preset_signs_in_only_without_a_key_and_at_its_own_address(tmp_path):
    def identity(**changes):
        return Providers(Config.empty()).settings("bedrock", changes).identity

    write_dotenv(tmp_path, AWS_REGION="eu-north-1")
    assert "`identity: aws`" in Providers(Config.empty()).problems("bedrock:m")[0]
    write_dotenv(tmp_path, AWS_PROFILE="work")
    assert [identity(), identity(api_key="k"), identity(base_url="http://127.0.0.1/v1")] == ["aws", None, None]
    write_dotenv(tmp_path, AWS_PROFILE="work", AWS_BEARER_TOKEN_BEDROCK="made-up-key")
    assert [identity(), identity(identity="aws")] == [None, "aws"]
    assert Providers(Config.empty()).settings("vertex", {"base_url": "http://127.0.0.1"}).identity is None


@pytest.mark.parametrize("model", ["openai.gpt-oss-120b", "anthropic.claude-sonnet-5-6"])
def test_an_aws_profile_that_is_missing_says_what_to_check(host, tmp_path, model):
    write_dotenv(tmp_path, AWS_REGION="eu-north-1", AWS_PROFILE="no-such-profile")
    with pytest.raises(AuthenticationError, match=r"no-such-profile.*Check AWS_PROFILE"):
        AI(f"bedrock:{model}", base_url=f"{host.url}/v1", identity="aws").chat("Hi")
    assert not host.seen


@pytest.fixture
def entra(host, issuer, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{issuer.url}/token")
    monkeypatch.setenv("IDENTITY_HEADER", "made-up")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", host.url)


def test_azure_signs_in_with_entra(entra, host, issuer):
    ai = AI("azure:my-deployment")
    assert (ai.chat("Hi"), ai.chat("Ho")) == ("Heard: Hi", "Heard: Ho")
    assert [seen.headers["authorization"] for seen in host.seen] == ["Bearer token-1"] * 2
    assert "cognitiveservices.azure.com" in issuer.asked[0]
    host.will(Failure(403))
    with pytest.raises(AuthenticationError, match="az login"):
        ai.chat("Hi")


@pytest.fixture
def google(tmp_path, host, issuer):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    account = {
        "type": "service_account",
        "project_id": "shop",
        "client_email": "hub@shop.example",
        "token_uri": f"{issuer.url}/token",
        "private_key": key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode(),
    }
    (path := tmp_path / "account.json").write_text(json.dumps(account))
    write_dotenv(
        tmp_path, GOOGLE_APPLICATION_CREDENTIALS=path, GOOGLE_VERTEX_BASE_URL=host.url, GOOGLE_CLOUD_LOCATION="us-east5"
    )


def test_gemini_on_vertex_goes_where_the_sdk_would_send_it(google, host):
    from google import genai
    from google.oauth2.credentials import Credentials

    assert AI("vertex:gemini-3.8-flash").chat("Hi") == "Heard: Hi"
    place = {"project": "shop", "location": "us-east5", "http_options": {"base_url": host.url}}
    with genai.Client(vertexai=True, credentials=Credentials("token-1"), **place) as client:
        client.interactions.create(**host.last)
    ours, theirs = ((seen.path, seen.headers["authorization"]) for seen in host.seen)
    assert ours == theirs


@pytest.mark.parametrize("stream", [False, True])
def test_claude_on_vertex_gets_what_the_sdk_would_send(google, host, stream):
    import anthropic

    ai = AI("vertex:claude-haiku-4-5@20251001", cache=[])
    assert "".join(ai.stream("Hi") if stream else ai.chat("Hi")) == "Heard: Hi"
    place = {"project_id": "shop", "region": "us-east5", "base_url": f"{host.url}/v1"}
    with anthropic.AnthropicVertex(access_token="token-1", **place) as client:
        asked = {"max_tokens": 16384, "messages": host.last["messages"], **({"stream": True} if stream else {})}
        client.messages.create(model="claude-haiku-4-5@20251001", **asked)
    ours, theirs = ((seen.path, seen.body, seen.headers["authorization"]) for seen in host.seen)
    assert ours == theirs


@pytest.mark.parametrize("model", ["gemini-3.8-flash", "claude-sonnet-5-6"])
def test_a_google_account_that_is_refused_says_what_to_run(google, issuer, model):
    issuer.refuses = True
    with pytest.raises(AuthenticationError, match=r"invalid_grant.*gcloud auth"):
        AI(f"vertex:{model}").chat("Hi")


@pytest.mark.parametrize(
    ("cloud", "name"),
    [("entra", "azure:m"), ("google", "vertex:gemini-3.8-flash"), ("google", "vertex:claude-sonnet-5-6")],
)
def test_a_token_that_has_run_out_is_renewed_for_a_retry_and_for_a_later_request(request, host, issuer, cloud, name):
    request.getfixturevalue(cloud)
    issuer.life = 1  # The libraries renew a token some minutes before its end.
    ai = AI(name)
    host.will(Failure(503))
    assert (ai.chat("Hi"), "".join(ai.stream("Ho"))) == ("Heard: Hi", "Heard: Ho")
    assert len({seen.headers["authorization"] for seen in host.seen}) == 3


@pytest.mark.parametrize(
    ("name", "extra", "module"), [("bedrock", "aws", "boto3"), ("azure", "azure", "azure.identity")]
)
def test_a_missing_extra_shows_before_any_call(host, tmp_path, monkeypatch, name, extra, module):
    write_dotenv(
        tmp_path, AWS_REGION="eu-north-1", AWS_PROFILE="p", AZURE_OPENAI_ENDPOINT=host.url, AZURE_CLIENT_ID="c"
    )
    providers = Providers(Config.empty())
    assert providers.problems(f"{name}:m") == []
    monkeypatch.setitem(sys.modules, module, None)
    assert f"requisite-hub[{extra}]" in providers.problems(f"{name}:m")[0]
    assert [row["ready"] for row in providers.describe() if row["name"] == name] == [False]


def test_vertex_without_a_project_is_not_ready():
    assert "GOOGLE_CLOUD_PROJECT" in Providers(Config.empty()).problems("vertex:gemini-3.8-flash")[0]
