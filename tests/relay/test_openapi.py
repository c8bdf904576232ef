"""`openapi:` makes a REST API a server."""

import json
import threading
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote

import pytest
import uvicorn
from fastapi import FastAPI, HTTPException
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from requisite_hub import Permission
from tests.support import rest_api
from tests.support.hubs import cli, free_port, listening, server, until, write_config
from tests.support.rest_api import TEXT, definitions, operation, parameter, recording, taking

api, shop = rest_api.api, rest_api.shop


class Order(BaseModel):
    item: str
    note: str | None = None
    parts: list["Order"] = []


def test_a_real_frameworks_document_is_served_and_takes_over_from_an_mcp_server(make_hub):
    app = FastAPI()

    @app.get("/orders/{number}", operation_id="get_order")
    def get_order(number: int, text: str = ""):
        if number != 7:
            raise HTTPException(404, "No such order")
        return {"number": number, "text": text}

    @app.post("/orders", operation_id="add_order")
    def add_order(order: Order):
        return order

    @app.delete("/orders/{number}", operation_id="drop_order", status_code=204)
    def drop_order(number: int):
        get_order(number)

    port = free_port()
    web = uvicorn.Server(uvicorn.Config(app, port=port, log_level="error"))
    threading.Thread(target=web.run, daemon=True).start()
    until(lambda: listening(port))
    try:
        rest = {"tool": "shop.get_order", "args": {"number": 7, "text": "{text}"}, "result": "text"}
        hub = make_hub(
            mcpServers={"shop": {"openapi": f"http://127.0.0.1:{port}/openapi.json"}, "a": server()},
            capabilities={
                "say": {
                    "input": {"text": "string"},
                    "sources": [{"tool": "a.echo", "args": {"text": "{text}", "then": "{text}"}}, rest],
                }
            },
        )
        tools = hub.requires("shop", "say")
        assert {tool.name: Permission.of(tool.definition).value for tool in tools} == {
            "say": "read_only",
            "shop_add_order": "mutating",
            "shop_drop_order": "dangerous",
        }
        order = {"item": "tea", "note": None, "parts": [{"item": "cup", "note": "é", "parts": []}]}
        assert tools.call("shop_add_order", body=order).structured == order
        assert tools.call("shop_drop_order", number=7).text.startswith("HTTP 204 No Content")
        missing = tools.call("shop_drop_order", number=8)
        assert missing.is_error and missing.text == 'HTTP 404 Not Found: {"detail":"No such order"}'
        assert tools.call("say", text="hello").source == "a.echo"
        answer = tools.call("say", text="die")
        assert (answer.text, answer.source) == ("die", "shop.get_order")
    finally:
        web.should_exit = True


COLOURS, RGB = ["blue", "black"], {"R": 100, "G": 200}
STYLES = [
    ("path", "simple", False, "/x/blue,black", "/x/R,100,G,200"),
    ("path", "simple", True, "/x/blue,black", "/x/R=100,G=200"),
    ("path", "label", False, "/x/.blue,black", "/x/.R,100,G,200"),
    ("path", "label", True, "/x/.blue.black", "/x/.R=100.G=200"),
    ("path", "matrix", False, "/x/;c=blue,black", "/x/;c=R,100,G,200"),
    ("path", "matrix", True, "/x/;c=blue;c=black", "/x/;R=100;G=200"),
    ("query", "form", False, "/x?c=blue,black", "/x?c=R,100,G,200"),
    ("query", "form", True, "/x?c=blue&c=black", "/x?R=100&G=200"),
    ("query", "spaceDelimited", False, "/x?c=blue%20black", "/x?c=R%20100%20G%20200"),
    ("query", "pipeDelimited", False, "/x?c=blue%7Cblack", "/x?c=R%7C100%7CG%7C200"),
    ("query", "deepObject", True, "/x?c%5B0%5D=blue&c%5B1%5D=black", "/x?c%5BR%5D=100&c%5BG%5D=200"),
]


def test_each_parameter_style(shop, api):
    tools = shop(
        {
            f"{'/x/{c}' if place == 'path' else '/x'}#{number}": {
                "get": operation(f"op{number}", parameter("c", place, style=style, explode=explode))
            }
            for number, (place, style, explode, *_) in enumerate(STYLES)
        }
    )
    for number, (*_, as_list, as_object) in enumerate(STYLES):
        tools.call(f"op{number}", c=COLOURS)
        tools.call(f"op{number}", c=RGB)
        assert [path for _, path, *_ in api.seen[-2:]] == [as_list, as_object]


def test_arguments_stay_data(shop, api):
    places = [
        parameter(name, place) for name, place in (("p", "path"), ("q", "query"), ("h", "header"), ("c", "cookie"))
    ]
    tools = shop({"/a/{p}/b": {"get": operation("look", *places)}})

    @settings(max_examples=60, suppress_health_check=[HealthCheck.too_slow])
    @given(st.text(st.sampled_from("a/.?#&=%;+ \\é"), min_size=1, max_size=6))
    def stays(text):
        api.seen.clear()
        result = tools.call("look", p=text, q=text, c=text)
        if text == "." or ".." in text.replace("\\", "/").split("/"):
            assert result.error_kind == "invalid_arguments" and not api.seen
            return
        ((_, target, headers, _),) = api.seen
        path, query = target.split("?")
        assert [unquote(segment) for segment in path.split("/")] == ["", "a", text, "b"]
        assert parse_qsl(query) == [("q", text)]
        assert unquote(headers["cookie"].removeprefix("c=")) == text and ";" not in headers["cookie"]

    stays()
    api.seen.clear()
    for wrong in ({"p": ".."}, {"p": ""}, {"p": "x", "h": "a\r\nhost: b"}, {"p": "x", "other": 1}, {"q": "x"}):
        assert tools.call("look", wrong).error_kind == "invalid_arguments"
    assert not api.seen


def test_bodies(shop, api):
    form = taking("application/x-www-form-urlencoded", encoding={"deep": {"style": "deepObject"}})
    tools = shop(
        {
            "/json": {"put": operation("json", parameter("body", "query"), **taking("application/merge-patch+json"))},
            "/form": {"post": operation("form", **form)},
            "/parts": {"post": operation("parts", **taking("multipart/form-data"))},
        }
    )
    tools.call("json", body={"a": None}, body_query="b")
    tools.call("form", body={"text": "a&b=c", "list": [1, True], "deep": {"x": [{"y": 2}]}, "object": {"z": 3}})
    tools.call("parts", body={"text": "two\r\nlines", "object": {"z": 3}})
    (_, path, headers, body), form, parts = api.seen
    assert (path, headers["content-type"], body) == ("/json?body=b", "application/merge-patch+json", b'{"a":null}')
    assert parse_qsl(form[3].decode()) == [
        ("text", "a&b=c"),
        ("list", "1"),
        ("list", "true"),
        ("deep[x][0][y]", "2"),
        ("object", '{"z":3}'),
    ]
    message = message_from_bytes(f"content-type: {parts[2]['content-type']}\r\n\r\n".encode() + parts[3])
    assert [part.get_payload() for part in message.get_payload()] == ["two\r\nlines", '{"z":3}']


def test_schemas_become_plain_json_schema(shop):
    node = {
        "type": "object",
        "required": ["id", "size"],
        "properties": {
            "id": {"type": "integer", "readOnly": True},
            "size": {"type": "number", "nullable": True, "minimum": 0, "exclusiveMinimum": True},
            "next": {"$ref": "#/components/schemas/Node"},
        },
    }
    body = taking("application/json", schema={"$ref": "#/components/schemas/Node"})
    parameters = [parameter("filter[name]", "query"), parameter("X-Key", "header", required=True)]
    tools = shop(
        {"/n": {"post": operation("add", *parameters, **body)}}, {"schemas": {"Node": node}}, headers={"x-key": "k"}
    )
    assert definitions(tools)["add"]["inputSchema"] == {
        "type": "object",
        "additionalProperties": False,
        "required": ["body"],
        "properties": {
            "filter_name": TEXT,
            "body": {
                "type": "object",
                "required": ["size"],
                "properties": {"size": {"type": ["number", "null"], "exclusiveMinimum": 0}, "next": {"type": "object"}},
            },
        },
    }


def test_a_schema_that_multiplies_is_cut(shop):
    schemas = {
        f"S{level}": {"properties": {f"p{n}": {"$ref": f"#/components/schemas/S{level + 1}"} for n in range(9)}}
        for level in range(20)
    }
    body = taking("application/json", schema={"$ref": "#/components/schemas/S0"})
    tools = shop({"/x": {"post": operation("big", **body)}}, {"schemas": schemas | {"S20": TEXT}})
    assert 1000 < len(json.dumps(definitions(tools)["big"])) < 50_000


def test_an_operation_that_cannot_be_served_costs_only_itself(shop, tmp_path):
    tools = shop(
        {
            "/good": {"get": {}, "post": operation("upload", **taking("image/png"))},
            "/broken": {"get": operation("lost", {"$ref": "#/nowhere"}), "put": {"parameters": 5}},
            "/outside": {"get": operation("nosy", {"$ref": "../secrets.json"})},
        }
    )
    assert list(definitions(tools)) == ["get_good"]
    said = cli("check", "--config", tmp_path / "hub.json").stdout
    assert all(words in said for words in ("POST /good", "image/png", "#/nowhere", "PUT /broken", "document's folder"))


def test_work_that_is_only_accepted_says_where_its_outcome_will_be(shop, api):
    api.pages["/status/202"] = "application/json", b"{}", {"location": "/jobs/7"}
    accepted = shop({"/status/202": {"post": operation("export")}}).call("export")
    assert (accepted.structured, accepted.notice) == ({}, "HTTP 202 Accepted. The outcome is to be found at /jobs/7")


def test_answers_and_outages(shop, api):
    api.pages["/picture"] = "image/png", b"\x89PNG", {}
    api.pages["/page?key=k"] = "application/json", b"[1]", {"link": '</page?key=k&page=2>; rel="next"'}
    tools = shop(
        {
            "/status/{code}": {"post": operation("write"), "get": operation("read")},
            "/drop": {"delete": operation("drop")},
            "/picture": {"get": operation("picture")},
            "/page?key=k": {"get": operation("page")},
        }
    )
    assert tools.call("read", code=200).text == '{\n"price": 1.10}'
    assert tools.call("picture").content == [{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}]
    page = tools.call("page")
    assert (page.text, page.structured) == ("[1]\nThis is one page. The next has page=2.", [1])
    for name, arguments, kind in (
        ("write", {"code": 403}, None),
        ("drop", {}, "outcome_unknown"),
        ("write", {"code": 503}, "outcome_unknown"),
        ("write", {"code": 429}, "unavailable"),
    ):
        api.seen.clear()
        result = tools.call(name, arguments)
        assert (result.is_error, result.error_kind, len(api.seen)) == (True, kind, 1)


YAML = """
openapi: 3.1.0
servers: [{url: "https://shop.example/v1"}]
paths:
  /tax:
    get:
      operationId: tax
      parameters: [{$ref: "parts/common.yaml#/country"}]
      responses: {200: {description: Fine}}
"""
COMMON = "country: {name: country, in: query, schema: {enum: [NO, on, 2027-01-02, 12:30, 1.5, 007]}}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_in_several_files_at_an_address_that_gets_no_credentials(make_hub, api, encoding):
    with recording() as elsewhere:
        elsewhere.pages["/api.yaml"] = "text/plain", YAML.replace("\n", "\r\n").encode(encoding), {}
        elsewhere.pages["/parts/common.yaml"] = "text/plain", COMMON.encode(), {}
        entry = {"openapi": f"{elsewhere.url}/api.yaml", "base_url": f"{api.url}/v2/", "headers": {"x-key": "k"}}
        tools = make_hub(mcpServers={"shop": entry}).requires("shop")
        tools.call("shop_tax", country="NO").raise_for_error()
    country = definitions(tools)["shop_tax"]["inputSchema"]["properties"]["country"]
    assert country["enum"] == ["NO", "on", "2027-01-02", "12:30", 1.5, "007"]
    assert [(path, headers["x-key"]) for _, path, headers, _ in api.seen] == [("/v2/tax?country=NO", "k")]
    assert [headers["x-key"] for _, _, headers, _ in elsewhere.seen] == [None, None]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('{"swagger": "2.0"}', "Convert it"),
        ("<html>Our API</html>", "not the page"),
        ("openapi: [3", "neither JSON nor YAML"),
        ("openapi: 3.0.0", "base_url"),
    ],
)
def test_a_document_that_cannot_be_used_says_what_to_do(tmp_path, text, advice):
    (tmp_path / "api").write_text(text)
    assert advice in cli("check", "--config", write_config(tmp_path, mcpServers={"s": {"openapi": "api"}})).stdout


FILE = {"type": "string", "format": "binary"}


@pytest.mark.parametrize(
    "file",
    [
        {"type": "string", "contentMediaType": "application/octet-stream"},
        {"anyOf": [{"type": "array", "items": FILE}, {"type": "null"}]},
        {"allOf": [FILE]},
    ],
)
def test_a_file_is_never_sent_as_text_however_the_document_says_it(shop, file):
    form = {"properties": {"file": file, "file_or_url": {"oneOf": [file, TEXT]}}}
    bodies = {
        "optional": taking("multipart/form-data", schema=form),
        "required": taking("multipart/form-data", schema={"allOf": [form, {"required": ["file"]}]}),
        "whole": taking("*/*", schema=file),
    }
    served = definitions(shop({f"/{name}": {"post": operation(name, **body)} for name, body in bodies.items()}))
    assert list(served) == ["optional"]
    assert list(served["optional"]["inputSchema"]["properties"]["body"]["properties"]) == ["file_or_url"]


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        ({"allOf": [{"required": ["id"]}, {"properties": {"id": {"readOnly": True}}}]}, {}),
        ({"required": ["id"], "allOf": [{"properties": {"id": {"readOnly": True}}}]}, {}),
        ({"properties": {"a": {"type": "object", "nullable": True, "allOf": [{"type": "object"}]}}}, {"a": None}),
        ({"properties": {"a": {"nullable": True, "enum": ["x"]}}}, {"a": None}),
        ({"properties": {"a": {"type": "string", "enum": [1, True]}}}, {"a": "true"}),
        ({"type": "array", "prefixItems": [TEXT], "items": {"type": "integer"}}, ["a", 1]),
        ({"patternProperties": {"^x": TEXT}, "additionalProperties": {"type": "integer"}}, {"x": "a"}),
    ],
)
def test_a_capability_takes_what_the_api_takes(shop, make_hub, api, schema, body):
    shop({"/x": {"post": operation("add", **taking("application/json", schema=schema))}})
    hub = make_hub(mcpServers={"shop": {"openapi": "shop.json"}}, capabilities={"it": {"sources": ["shop.add"]}})
    hub.requires("it").call("it", body=body).raise_for_error()
    assert json.loads(api.seen[0][3]) == body


def test_text_survives_an_api_that_thinks_in_latin_1(shop, api):
    api.pages["/status/400"] = "text/plain", "Feil på felt".encode("latin-1"), {}
    tools = shop({"/status/400": {"post": operation("say", **taking("text/plain;charset=ISO-8859-1"))}})
    assert tools.call("say", body="Åse").text.endswith("Feil p\ufffd felt")
    ((_, _, headers, body),) = api.seen
    assert body.decode(headers.get_content_charset()) == "Åse"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(make_hub, tmp_path, api, encoding):
    document = {"openapi": "3.0.1", "paths": {"/x": {"get": {"summary": "Launch 🚀"}}}}
    (tmp_path / "api.json").write_text(json.dumps(document), encoding)
    tools = make_hub(mcpServers={"s": {"openapi": "api.json", "base_url": api.url}}).requires("s")
    assert tools.definitions[0]["description"] == "Launch 🚀"
