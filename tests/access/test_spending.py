"""What a provider charges for counts against a caller's day, even where it reports nothing or gives no answer."""

import json
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from requisite_hub import AI, Agent, BudgetError, Hooks, Retriever, ToolError, tool
from requisite_hub.agents.history import Recall
from requisite_hub.testing import ScriptedModel, call
from tests.support import loopback
from tests.support.hubs import until
from tests.support.knowledge import embedding_host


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


@pytest.mark.slow
@pytest.mark.parametrize("prices", [{"m": {"input": 1, "output": 1}}, {}])
@pytest.mark.parametrize("ending", ["timed out", "stopped", "stopped while durable"])
def test_a_request_that_is_given_up_on_is_charged(make_hub, ending, prices):
    asked, over = [], threading.Event()

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["content-length"])))
            over.wait(60)

    with loopback.serving(Provider) as provider:
        timeout = 1 if ending == "timed out" else 20
        hub = make_hub(
            providers={"own": {"base_url": provider.url, "prices": prices, "timeout": timeout, "retries": 0}},
            agents={"clerk": {"model": "own:m", "durable": "durable" in ending}},
            quotas={"usd_per_day": {"*": 0.001}},
        )
        ada = hub.as_caller("ada")
        try:
            with hub.events.stream("step") as steps:
                run = ada.agents["clerk"].start("word " * 2000)
                until(lambda: asked, 60)
                if ending != "timed out":
                    run.stop()
                assert next(iter(steps)).data["usage"]["input_tokens"] > 2000
            told = ada.requires().call("clerk", prompt="Again.").text
        finally:
            over.set()
    assert len(asked) == 1 and "ada has spent" in told


def test_an_answer_that_a_hook_turns_down_is_charged(make_hub):
    def turn_down(context, response):
        raise ToolError("That is not for you.")

    hub, model = make_hub(quotas={"usd_per_day": {"*": 1}}), ScriptedModel("Hello.", cost_usd=2)
    hub.add(Agent("clerk", model=model, hooks=[Hooks(after_model=turn_down)]))
    told = [hub.as_caller("ada").requires().call("clerk", prompt="Hi.").text for _ in range(2)]
    assert len(model.requests) == 1 and "ada has spent $2.00" in told[1]


@pytest.mark.parametrize("ask", [lambda ai: ai.chat("Hi."), lambda ai: "".join(ai.stream("Hi."))])
def test_a_model_that_a_tool_asks_counts_against_the_budget_and_the_day(make_hub, ask):
    hub, model = make_hub(quotas={"usd_per_day": {"*": 1}}), ScriptedModel("Hello.", cost_usd=2)
    hub.add(tool(lambda: ask(AI(model)), name="think"))
    hub.add(Agent("clerk", model=ScriptedModel(call("think"), "ok"), requires=["think"], budget_usd=1))
    with pytest.raises(BudgetError, match=r"spent \$2"):
        hub.as_caller("ada").agents["clerk"].run("go")
    assert "ada has spent $2.00" in hub.as_caller("ada").requires().call("think").text
    assert hub.as_caller("bob").requires().call("think").text == "Hello." and len(model.requests) == 2


@pytest.fixture
def near():
    with embedding_host() as near:
        near.providers["near"]["prices"] = {"m": {"input": 1_000_000, "output": 0}}  # A dollar for each token.
        yield near


@pytest.mark.slow
@pytest.mark.parametrize("search", ["notes", "hub_search"])
def test_a_callers_embeddings_count_against_their_day_and_then_keywords_go_on(make_hub, near, search):
    hub = make_hub(
        providers=near.providers,
        knowledge={"notes": {"embeddings": "near:m"}},
        tool_search={"embeddings": "near:m"},
        profiles={"p": {"search": True}},
        quotas={"usd_per_day": {"ada": 1, "bob": 1}},
    )

    def is_embedded(caller):
        near.texts.clear()
        hub.as_caller(caller, profile="p").requires().call(search, query="umbrella").raise_for_error()
        return "umbrella" in near.texts

    until(lambda: is_embedded("eve"), 60)
    assert [is_embedded(caller) for caller in ("ada", "ada", "bob")] == [True, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("durable", [False, True])
def test_a_runs_embeddings_are_part_of_its_cost(make_hub, near, durable):
    hub = make_hub(providers=near.providers)
    notes = Retriever(embedder="near:m", config=hub.engine.config)
    notes.add("Take an umbrella.", source="note")
    model = ScriptedModel(call("notes", query="rain"), "ok")
    result = hub.add(Agent("clerk", model=model, tools=[notes.as_tool("notes")], durable=durable)).run("go")
    assert result.cost_usd == 5 and "embeddings" in [step.name for step in result.trace]
    history = Recall(1, keep=2, embedder="near:m")
    recalling = hub.add(Agent("other", model=ScriptedModel("ok"), history=history, durable=durable))
    assert [bool(recalling.run("go", session_id="chat").cost_usd) for _ in range(4)] == [False, False, False, True]
