"""A REST API's keys stay with it, and a call means to the API what it meant to the caller."""

import json

import pytest

from requisite_hub import CapabilityError
from tests.support import rest_api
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
    assert result["content"][-1]["text"] == told
    assert result["structuredContent"] == {"result": [1], "hub_notice": told}
