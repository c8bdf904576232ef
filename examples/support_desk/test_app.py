"""The desk's own tests. A scripted model takes the real one's place, so they need no key."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from app import create_app
from fastapi.testclient import TestClient

from requisite_hub.testing import ScriptedModel, call


def do_as_told(request):
    name, order = request.messages[-1].content.split()[:2]
    return call(name, order=int(order))


def report(request):
    result = request.messages[-1]
    return json.dumps({"text": result.content, "solved": not result.is_error})


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REQUISITE_HUB_HOME", str(tmp_path / "home"))
    with contextlib.closing(sqlite3.connect("shop.db")) as database:
        database.executescript(Path(__file__).with_name("schema.sql").read_text())
        yield database


def desk():
    return TestClient(create_app(ScriptedModel(do_as_told, report)))


def chat(client, user, words):
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": words}]}
    response = client.post("/chat", json=body, headers={"x-user": user})
    return [json.loads(line.removeprefix("data: ")) for line in response.text.splitlines() if line]


def test_each_customer_sees_only_their_own_orders_as_a_typed_answer_that_streams():
    with desk() as client:
        *events, last = chat(client, "ada", "look_up 7")
        assert last["result"]["solved"] and "kettle" in last["result"]["text"]
        assert sum(event["type"] == "STATE_SNAPSHOT" for event in events) > 1
        assert chat(client, "bob", "look_up 7")[-1]["result"]["solved"] is False


def test_a_refund_waits_through_a_restart_for_the_shops_own_staff(shop):
    with desk() as client:
        assert chat(client, "ada", "refund 7")[-1]["outcome"]["type"] == "interrupt"
        chat(client, "bob", "refund 8")
    with desk() as client:
        (run,) = client.get("/waiting", headers={"x-user": "sam"}).json()
        for user in ("ada", "bob"):
            assert client.post(f"/waiting/{run}?yes=true", headers={"x-user": user}).is_error
        client.post(f"/waiting/{run}?yes=true", headers={"x-user": "sam"}).raise_for_status()
        assert client.get(f"/answers/{run}", headers={"x-user": "ada"}).json()["solved"]
    assert shop.execute("SELECT status FROM orders ORDER BY id").fetchall() == [("refunded",), ("paid",)]


def test_a_denial_gives_the_model_its_reason():
    with desk() as client:
        chat(client, "ada", "refund 7")
        (run,) = client.get("/waiting", headers={"x-user": "sam"}).json()
        client.post(f"/waiting/{run}", params={"yes": False, "reason": "It was used."}, headers={"x-user": "sam"})
        assert "It was used." in client.get(f"/answers/{run}", headers={"x-user": "ada"}).json()["text"]


def test_erasing_a_customer_removes_their_words_from_every_file(tmp_path):
    with desk() as client:
        chat(client, "ada", "look_up 7 adas-words")
        chat(client, "ada", "refund 7 adas-words")
        chat(client, "bob", "look_up 8 bobs-words")
        client.delete("/me", headers={"x-user": "ada"}).raise_for_status()
        assert client.get("/waiting", headers={"x-user": "sam"}).json() == {}
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"adas-words" not in stored and b"bobs-words" in stored
