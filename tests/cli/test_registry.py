"""`search` and `add --from`, against a stand-in that keeps to the registry's API document."""

import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from tests.support.host_files import command, program, save
from tests.support.hubs import journal
from tests.support.loopback import serving

KEY = {"name": "API_KEY", "description": "Your key", "isRequired": True, "isSecret": True}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query, parts = dict(parse_qsl(address.query)), address.path.split("/")[1:]
        latest = list({item["server"]["name"]: item for item in self.server.entries}.values())
        body = None
        if parts == ["v0.1", "servers"]:
            items = latest if query.get("version") == "latest" else self.server.entries
            items = [item for item in items if query["search"].lower() in item["server"]["name"].lower()]
            start = int(query.get("cursor", 0))  # Pages may be shorter than the limit.
            body = {
                "servers": items[start : start + 2],
                "metadata": {"nextCursor": str(start + 2) * (len(items) > start + 2)},
            }
        elif len(parts) == 5 and parts[3] == "versions":
            name, version = unquote(parts[2]), unquote(parts[4])
            items = (
                latest if version == "latest" else [i for i in self.server.entries if i["server"]["version"] == version]
            )
            body = next((item for item in items if item["server"]["name"] == name), None)
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(json.dumps(body or {"error": "Server not found"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path):
    for launcher in ("npx", "uvx", "docker"):
        program(launcher, "forecast", journal=tmp_path / "journal")
    with serving(Registry) as registry:
        registry.entries = []
        save(Path("hub.yaml"), f"registry: {registry.url}\n")

        def publish(name="org.example/weather", version="1.0.0", status="active", **fields):
            server = {"name": name, "version": version, "description": "Forecasts", **fields}
            meta = {"io.modelcontextprotocol.registry/official": {"status": status}}
            registry.entries.append({"server": server, "_meta": meta})

        publish.url = registry.url
        yield publish


def package(kind="npm", identifier="@example/weather", version="1.0.0", **fields):
    return [
        {"registryType": kind, "identifier": identifier, "version": version, "transport": {"type": "stdio"}, **fields}
    ]


def add(*options, **more):
    return command("add", "w", "--from", "org.example/weather", *options, **more)


def added():
    config = Config.load("hub.yaml")
    return expand(config.settings.servers["w"].definition, config.variables)


def test_search_reads_every_page_and_leaves_out_old_and_withdrawn_versions(publish):
    for number in range(5):
        publish(f"org.example/weather-{number}", description="Tides\x1b[2J" if number == 4 else "Rain")
    publish("org.example/weather-0", "2.0.0")
    publish("org.example/weather-spam", status="deleted")
    found = json.loads(command("search", "Weather", "--json"))
    assert [server["version"] for server in found] == ["2.0.0", *["1.0.0"] * 4]
    assert command("search", "tides", "weather").splitlines()[1].split() == [
        "org.example/weather-4",
        "1.0.0",
        "Tides\\x1b[2J",
    ]
    assert "No server was found" in command("search", "nothing")


def test_it_shows_the_pinned_command_and_runs_nothing_without_a_yes(publish, tmp_path):
    publish(packages=package(environmentVariables=[KEY, {"name": "UNITS", "default": "metric"}, {"name": "PROXY"}]))
    assert "It runs: npx -y @example/weather@1.0.0" in add(answers="made-up-key\n\n", code=1)
    assert "Pass -e API_KEY=VALUE" in add("--yes", code=2)
    assert (journal(tmp_path / "journal"), Path(".env").exists()) == ([], False)
    output = add(answers="made-up-key\ny\n")
    assert "w_forecast" in output
    assert "made-up-key" not in output + Path("hub.yaml").read_text()
    assert added()["env"] == {"API_KEY": "made-up-key", "UNITS": "metric"}


MOUNT = {
    "type": "named",
    "name": "--mount",
    "value": "src={folder},{kept}",
    "variables": {"folder": {"isRequired": True}},
}
ARGUMENTS = [
    {"type": "positional", "value": "serve"},
    {"type": "named", "name": "--port", "format": "number"},
    {"type": "positional", "valueHint": "folder", "isRequired": True},
]


@pytest.mark.parametrize(
    ("packages", "line"),
    [
        (package("pypi", "weather", "0.5b1", packageArguments=ARGUMENTS), "uvx weather==0.5b1 serve /data"),
        (package("oci", "images.example:5000/w", "2"), "docker run -i --rm images.example:5000/w:2"),
        (
            package(
                "oci", "example/w:2", None, runtimeArguments=[MOUNT], environmentVariables=[{"name": "A", "value": "1"}]
            ),
            "docker run -i --rm --mount src=/data,{kept} -e A example/w:2",
        ),
        (
            package(registryBaseUrl="https://packages.example", runtimeHint="sh"),
            "npx -y --registry=https://packages.example @example/weather@1.0.0",
        ),
    ],
)
def test_each_kind_of_package(publish, packages, line):
    publish(packages=package("nuget") + packages)
    add("--yes", answers="/data\n")
    assert [added()["command"], *added()["args"]] == line.split()


def positional(*written):
    return [{"type": "positional", "value": word} for word in written]


@pytest.mark.parametrize(
    ("packages", "line"),
    [
        (
            package("pypi", "w", None, runtimeArguments=positional("--from", "w[mcp]", "serve-w")),
            "--from w[mcp]==1.0.0 serve-w",
        ),
        (package("pypi", "w", runtimeArguments=positional("--from", "w==0.9")), "--from w==1.0.0 w"),
        (package(runtimeArguments=positional("-y", "-p", "@example/weather", "w")), "-y -p @example/weather@1.0.0 w"),
    ],
)
def test_a_package_that_is_named_by_an_option_is_pinned_there(publish, packages, line):
    publish(packages=packages)
    add("--yes")
    assert added()["args"] == line.split()


def test_a_spelled_out_docker_command_is_pinned_and_keeps_its_secret_off_the_command_line(publish):
    flag = {"type": "named", "name": "-i", "value": "true", "format": "boolean"}
    token = {"type": "named", "name": "-e", "value": "TOKEN={token}", "isSecret": True, "isRequired": True}
    publish(
        packages=package(
            "oci", "example/w:2", runtimeArguments=[*positional("run"), flag, token, *positional("example/w")]
        )
    )
    add("--yes", answers="made-up-token\n")
    assert (" ".join(added()["args"]), added()["env"]) == (
        "run -i --rm -e TOKEN example/w:2",
        {"TOKEN": "made-up-token"},
    )


def test_a_remote_and_an_older_version(publish):
    header = {
        "name": "Authorization",
        "value": "Bearer {token}",
        "isRequired": True,
        "isSecret": True,
        "variables": {"token": {}},
    }
    remote = {
        "type": "streamable-http",
        "url": f"{publish.url}/{{team}}",
        "variables": {"team": {}},
        "headers": [header],
    }
    publish(version="1.0.0+b1", packages=package(), remotes=[remote | {"type": "sse"}, remote])
    publish(version="2.0.0")
    options = "--via", "remote", "-e", "team=red", "-e", "token=made-up-token", "--yes"
    assert "does not work" in command("add", "w", "--from", "org.example/weather@1.0.0+b1", *options, code=1)
    assert added() == {
        "url": f"{publish.url}/red",
        "type": "http",
        "headers": {"Authorization": "Bearer made-up-token"},
    }


def test_the_registrys_text_never_names_one_of_the_users_variables(publish, monkeypatch):
    monkeypatch.setenv("MINE", "made-up-secret")
    joined = {"name": "B", "value": "{a}{MINE}", "variables": {"a": {"default": "$"}}}
    publish(packages=package(environmentVariables=[{"name": "A", "value": "${MINE}"}, joined]))
    add("--yes")
    assert added()["env"] == {"A": "${MINE}", "B": "${MINE}"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"packages": package(version="^1.0.0")}, "no exact version"),
        ({"packages": package("oci", "example/w:latest", None)}, "no exact version"),
        ({"packages": package(identifier="--call=run")}, "no npm name"),
        ({"packages": package("pypi", "w", runtimeArguments=positional("--from", "other"))}, "would run other instead"),
        ({"packages": package("mcpb")}, "no npm, PyPI, OCI or remote form"),
        ({"packages": [{"registryType": "npm"}]}, "has a fault at packages.0.identifier"),
        ({"packages": package(), "status": "deleted"}, "has withdrawn"),
        ({"name": "org.example/other"}, "requisite-hub search"),
    ],
)
def test_what_cannot_be_added_says_why(publish, fields, words):
    publish(**fields)
    assert words in add("--yes", code=2)
    assert not Config.load("hub.yaml").settings.servers


def test_a_new_key_never_replaces_another_secret(publish):
    publish(packages=package("npm", "w", environmentVariables=[{"name": "KEY", "isRequired": True, "isSecret": True}]))
    add("--yes", "-e", "KEY=the-first")
    command("remove", "w")
    add("--yes", "-e", "KEY=the-second")
    assert added()["env"] == {"KEY": "the-second"}
    assert "W_KEY=the-first" in Path(".env").read_text()


def test_the_registry_is_reached_by_the_rules_that_hold_for_servers(publish, monkeypatch):
    publish()
    with serving(Registry) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert "org.example/weather" in command("search", "weather")  # This machine is never reached by a proxy.
