"""A REST API's keys stay with it, and a call means to the API what it meant to the caller."""

import json

import pytest

from requisite_hub import Call, CapabilityError, Hub, Map, Workflow
from tests.support import rest_api
from tests.support.hubs import write_config
from tests.support.raw import raw_host
from tests.support.rest_api import definitions, operation, parameter, recording, taking

api, shop = rest_api.api, rest_api.shop
KEY = "k-0123456789abcdef"


def test_no_argument_replaces_what_the_config_has_set(shop, api):
    parameters = [parameter(name, "query") for name in ("api_key", "tenant", "filter")]
    overrides = {"find": {"args": {"tenant": "ours"}}}
    tools = shop({"/x": {"get": operation("find", *parameters)}}, base_url=f"{api.url}?api_key=k", overrides=overrides)
    assert list(definitions(tools)["find"]["inputSchema"]["properties"]) == ["filter"]
    for wrong in ({"api_key": "mine"}, {"filter": {"api_key": "mine"}}, {"filter": {"tenant": "theirs"}}):
        assert tools.call("find", wrong).error_kind == "invalid_arguments"
    tools.call("find", filter={"colour": "red"})
    assert [path for _, path, *_ in api.seen] == ["/x?api_key=k&tenant=ours&colour=red"]


def test_a_list_that_the_api_would_misread_is_refused(shop, api):
    lists = parameter("ids", "query"), parameter("tags", "query", style="pipeDelimited", explode=False)
    form = operation("form", **taking("application/x-www-form-urlencoded"))
    tools = shop({"/x": {"delete": operation("drop", *lists), "get": operation("find", *lists), "post": form}})
    for name, wrong in (("drop", {"ids": []}), ("drop", {"tags": ["a|b"]}), ("form", {"body": {"members": []}})):
        assert tools.call(name, wrong).error_kind == "invalid_arguments"
    assert not api.seen and not tools.call("find", ids=[]).is_error


@pytest.mark.parametrize("status", [200, 404, 500])
def test_keys_that_the_api_repeats_are_hidden(shop, api, status):
    said = {"next": "/x?api_key=short&page=2", "you": KEY, "story": "short"}
    api.pages[f"/status/{status}?api_key=short"] = "application/json", json.dumps(said).encode(), {}
    paths = {"/status/{code}": {"get": operation("read")}}
    tools = shop(paths, base_url=f"{api.url}?api_key=short", headers={"Authorization": f"Bearer {KEY}"})
    result = tools.call("read", code=status)
    assert '{"next": "/x?api_key=***&page=2", "you": "***", "story": "short"}' in result.text
    assert KEY not in json.dumps(result.to_dict())


def test_a_cookie_from_one_call_does_not_go_with_the_next(shop, api):
    api.pages["/login"] = "application/json", b"{}", {"set-cookie": "session=ada"}
    tools = shop({"/login": {"post": operation("login")}, "/me": {"get": operation("me")}})
    tools.call("login").raise_for_error()
    tools.call("me").raise_for_error()
    assert [headers["cookie"] for _, _, headers, _ in api.seen] == [None, None]


def test_a_document_cannot_draw_the_headers_to_another_address(make_hub, shop, api):
    with recording() as elsewhere:
        away = {"servers": [{"url": elsewhere.url}]}
        tools = shop({"/x": {"get": operation("here"), "put": operation("there", **away)}}, headers={"x-key": KEY})
        assert list(definitions(tools)) == ["here"]
        document = {"openapi": "3.1.0", "paths": {"/x": {"get": {}}}, **away}
        api.pages["/api.json"] = "application/json", json.dumps(document).encode(), {}
        hub = make_hub(mcpServers={"theirs": {"openapi": f"{api.url}/api.json", "headers": {"x-key": KEY}}})
        with pytest.raises(CapabilityError, match="make it the base_url"):
            hub.requires("theirs")
    assert not elsewhere.seen and {headers["x-key"] for _, _, headers, _ in api.seen} == {None}


def test_a_host_that_reads_only_structured_content_learns_of_the_next_page(shop, api, tmp_path):
    api.pages["/x"] = "application/json", b"[1]", {"link": '</x?page=2>; rel="next"'}
    shop({"/x": {"get": operation("page")}})
    with raw_host(tmp_path / "hub.json", "stdio") as host:
        result = host.call("page")
    told = "This is one page. The next has page=2."
    assert [block["text"] for block in result["content"]] == ["[1]", told]
    assert result["structuredContent"] == {"result": [1], "hub_notice": told}


@pytest.mark.parametrize(
    ("headers", "said"),
    [
        ({"X-Next-Page": "2"}, "The header x-next-page is 2"),
        ({"x-ms-continuation": "abc"}, "The header x-ms-continuation is abc"),
        ({"Content-Range": "items 0-0/50"}, "It holds items 0-0/50"),
        ({"X-Next-Page": "", "X-Nextjs-Cache": "HIT", "X-Has-Next-Page": "false", "Content-Range": "49-49/50"}, None),
    ],
)
def test_one_page_does_not_pass_for_the_whole_list(make_hub, shop, api, headers, said):
    api.pages["/x"] = "application/json", b'[{"id": 1}]', headers
    shop({"/x": {"get": operation("page")}})
    hub = make_hub(
        mcpServers={"shop": {"openapi": "shop.json"}},
        capabilities={"ids": {"sources": [{"tool": "shop.page", "result": "[].id"}]}},
    )
    ids = hub.requires("ids").call("ids")
    assert (ids.text, ids.structured) == (f"[1]\nThis is one page. {said}." if said else "[1]", [1])
    for durable in (False, True):
        flow = hub.add(Workflow("each", durable=durable).add(Call("ids")).add(Map(str, over="{ids}")))
        told = said and f"In the workflow's call to ids: This is one page. {said}."
        assert flow.run("go").notice == told
        published = hub.requires("each").call("each", prompt="go")
        assert (published.text, published.notice) == ('["1"]', told)


def test_a_path_argument_cannot_spell_another_operation(shop, api):
    paths = {
        "/orders/{id}": {"delete": operation("drop"), "get": operation("find")},
        "/orders/all": {"delete": operation("drop_all")},
        "/orders/{number}/lines": {"delete": operation("drop_lines")},
        "/orders/{id}:purge": {"delete": operation("purge")},
    }
    tools = shop(paths, allow=["drop", "find"])
    for wrong in ("all", "all/", "7/lines", "7:purge"):
        refused = tools.call("drop", id=wrong)
        assert refused.error_kind == "invalid_arguments" and "would take this for DELETE /orders/" in refused.text
    for name, fine in (("drop", "allen"), ("drop", "a/b"), ("find", "all")):
        tools.call(name, id=fine).raise_for_error()
    assert [path for _, path, *_ in api.seen] == ["/orders/allen", "/orders/a%2Fb", "/orders/all"]


def test_a_post_without_a_body_names_no_content_type(shop, api):
    shop({"/x": {"post": operation("start")}}).call("start").raise_for_error()
    assert [headers["content-type"] for _, _, headers, _ in api.seen] == [None]


@pytest.mark.parametrize(
    ("place", "how", "value"),
    [
        ("query", {"style": "deepObject"}, {"state": "open", "ids": []}),
        ("query", {"explode": False, "allowReserved": True}, ["Smith, Jo", "Lee"]),
        ("header", {}, ["Smith, Jo", "Lee"]),
        ("path", {"style": "label", "explode": True}, ["1.5", "2"]),
    ],
)
def test_no_style_loses_or_splits_a_part_of_an_argument(shop, api, place, how, value):
    tools = shop({"/x/{v}" if place == "path" else "/x": {"post": operation("drop", parameter("v", place, **how))}})
    assert tools.call("drop", v=value).error_kind == "invalid_arguments" and not api.seen


def write_document(path, url, paths):
    path.write_text(json.dumps({"openapi": "3.0.3", "servers": [{"url": url}], "paths": paths}))


@pytest.mark.parametrize(("server", "path"), [("/prod", "/x"), ("", "/all")])
def test_a_yes_does_not_cover_an_operation_that_has_moved(tmp_path, api, server, path):
    wipe = {"delete": operation("wipe", summary="Wipes.")}
    write_document(tmp_path / "shop.json", api.url, {"/x": wipe})
    tidy = {"durable": True, "steps": [{"call": "shop_wipe"}]}
    config = write_config(tmp_path, mcpServers={"shop": {"openapi": "shop.json"}}, workflows={"tidy": tidy})
    with Hub(config) as hub:
        run = hub.workflows["tidy"].run("go").run_id
    write_document(tmp_path / "shop.json", api.url + server, {path: wipe})
    with Hub(config) as hub:
        hub.status(wait=20)
        hub.runs.approve(run)
        assert (hub.runs.result(run).status, api.seen) == ("waiting", [])
        hub.runs.approve(run)
        assert (hub.runs.result(run).status, api.seen[0][1]) == ("done", server + path)


def test_a_new_api_does_not_inherit_the_pins_of_one_that_was_removed(tmp_path, api):
    for name in ("shop", "bank"):
        write_document(tmp_path / f"{name}.json", api.url, {f"/{name}": {"get": operation(f"read_{name}")}})
        with Hub(write_config(tmp_path, mcpServers={name: {"openapi": f"{name}.json", "pin": True}})) as hub:
            hub.status(wait=20)
            assert f"{name}_read_{name}" in hub.requires()
