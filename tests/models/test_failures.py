"""The class and wait of errors, and token counts, in the forms that real hosts give them."""

import json
import random

import pytest

from requisite_hub import AI, Message
from requisite_hub.config.providers import ProviderSettings
from requisite_hub.models import errors
from requisite_hub.models.messages import Usage
from requisite_hub.models.prices import tariff
from tests.support import model_answers
from tests.support.model_servers import Failure, Reply


def stream_of(*events, end=""):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Failure(200, text + end, {"content-type": "text/event-stream"})


@pytest.fixture
def chat(host):
    return AI("m", **host.provider("chat", retries=0))


@pytest.mark.parametrize(
    ("status", "code", "message", "kind", "wait"),
    [
        (400, None, "This model's maximum prompt length is 8 but the request has 9 tokens", "ContextTooLong", None),
        (400, None, "Input length 9 exceeds the maximum allowed input length of 8 tokens.", "ContextTooLong", None),
        (400, None, "Your request exceeded model token limit: 8", "ContextTooLong", None),
        (400, "1261", "Prompt too long", "ContextTooLong", None),
        (400, None, "Range of input length should be [1, 8]", "ContextTooLong", None),
        (429, "rate_limit_exceeded", "Request too large for m on tokens per min", "ContextTooLong", None),
        (400, "content_filter", "The response was filtered.", "Refusal", None),
        (403, None, "m requires moderation. Your input was flagged for violence", "Refusal", None),
        (400, None, "Incorrect API key provided: xa***", "AuthenticationError", None),
        (403, None, "Your team has used all available credits", "QuotaError", None),
        (429, "1113", "Insufficient balance or no resource package.", "QuotaError", None),
        (429, "too_many_requests", "You exceeded your current quota.\nPlease retry in 18.5s.", "RateLimitError", 18.5),
        (429, "rate_limit_exceeded", "Please try again in 1m2.5s. Need more?", "RateLimitError", 62.5),
        (429, "rate_limit_exceeded", "Please try again in 250ms.", "RateLimitError", 0.25),
        (429, "429", "Please retry after 20 seconds.", "RateLimitError", 20),
        (498, "capacity_exceeded", "No capacity", "ServerError", None),
        (403, None, "Input token count + max_tokens must be less than the context length", "ContextTooLong", None),
        (403, None, "Your new team doesn't have any credits yet.", "QuotaError", None),
        (403, None, "This key may not use the model.", "AuthenticationError", None),
        (429, None, "A Trial key is limited to 1000 API calls / month.", "QuotaError", None),
        (429, None, "A Trial key is limited to 10 API calls / minute.", "RateLimitError", None),
        (498, None, "invalid api token", "AuthenticationError", None),
        (None, None, "Unexpected endpoint or method. (POST /chat/completions)", "ModelError", None),
        (None, "safety", "No.", "Refusal", None),
        (None, "parameter_unknown", "No.", "ModelError", None),
        (None, "quota_exceeded", "No.", "QuotaError", None),
        (None, "quota_exceeded", "Please retry in 4s", "RateLimitError", 4),
        (None, "malformed_function_call", "No.", "ServerError", None),
    ],
)
def test_an_error_gets_its_class_and_wait(chat, host, status, code, message, kind, wait):
    body = {"error": {"code": code, "message": message}}
    host.will(Failure(status, body) if status else stream_of(body))
    with pytest.raises(errors.ModelError) as raised:
        list(chat.stream("Hi"))
    assert (type(raised.value).__name__, raised.value.retry_after) == (kind, wait)


@pytest.mark.parametrize(("status", "reset", "wait"), [(429, "7", 7), (429, "1798900000000", None), (503, "7", None)])
def test_the_seconds_until_a_limit_resets_are_its_wait(chat, host, status, reset, wait):
    host.will(Failure(status, "No", {"x-ratelimit-reset": reset}))
    with pytest.raises(errors.ModelError) as raised:
        chat.chat("Hi")
    assert raised.value.retry_after == wait


def test_the_models_own_words_do_not_decide_the_class(chat, host):
    host.will(Failure(400, {"error": {"message": "No", "failed_generation": "Your credit balance is low."}}))
    with pytest.raises(errors.ModelError) as raised:
        chat.chat("Hi")
    assert type(raised.value) is errors.ModelError


@pytest.mark.parametrize(
    ("more", "wanted"),
    [
        ({"total_tokens": 352, "completion_tokens_details": {"reasoning_tokens": 340}}, Usage(10, 342, 0, 0, 340)),
        ({"num_cached_tokens": 8}, Usage(10, 2, 8)),
        ({"prompt_cache_hit_tokens": 8}, Usage(10, 2, 8)),
        ({"cached_tokens": 8, "reasoning_tokens": 1}, Usage(10, 2, 8, 0, 1)),
        ({"prompt_tokens_details": {"caching_tokens": 8}}, Usage(10, 2, 0, 8)),
        ({"cache_creation_input_tokens": 8}, Usage(10, 2, 0, 8)),
    ],
)
def test_tokens_are_counted_wherever_a_host_puts_them(chat, host, more, wanted):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, **more}
    host.will(Failure(200, {"choices": [{"message": {"content": "Hi"}}], "usage": usage}))
    assert chat.chat_response("Hi").usage == wanted


def test_usage_in_a_streams_last_choice_is_counted(chat, host):
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    host.will(stream_of({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop", "usage": usage}]}))
    assert list(chat.events("Hi"))[-1].usage == Usage(10, 2)


def test_a_routers_fee_is_added_to_what_the_users_own_key_was_charged(chat, host):
    usage = {"prompt_tokens": 10, "cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    host.will(Failure(200, {"choices": [{"message": {"content": "Hi"}}], "usage": usage}))
    assert chat.chat_response("Hi").cost_usd == 5.25


def test_usage_that_is_left_out_is_estimated(host):
    host.will(Failure(200, {"choices": [{"message": {"content": "word " * 80}}]}))
    answer = AI("m", **host.provider("chat", prices={"*": {"input": 1, "output": 10}})).chat_response("word " * 800)
    assert 1000 <= answer.usage.input_tokens <= 1020
    assert answer.cost_usd == pytest.approx(0.002, rel=0.05)


def test_listed_rates_give_the_librarys_own_sums():
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    chance = random.Random(1)
    listed = [
        (p.id, m.id) for p in get_snapshot().providers if p.id in ("anthropic", "google", "x-ai") for m in p.models
    ]
    compared = 0
    for provider, model in listed:
        if price := tariff(ProviderSettings(priced_as=provider), model):
            for sent in chance.randrange(9, 9999), 200_000, 200_001, chance.randrange(10**6):
                counts = {
                    "input_tokens": sent,
                    "output_tokens": 77,
                    "cache_read_tokens": sent // 3,
                    "cache_write_tokens": 2,
                }
                theirs = genai_prices.calc_price(genai_prices.Usage(**counts), model, provider_id=provider)
                assert price(Usage(**counts)) == pytest.approx(float(theirs.total_price), rel=1e-12), model
                compared += 1
    assert compared > 100


def test_a_stream_with_no_reason_for_finishing_needs_its_end_mark(chat, host):
    piece = {"choices": [{"delta": {"content": "Hi"}}]}
    host.will(stream_of(piece, end="data: [DONE]\n\n"), stream_of(piece))
    assert list(chat.stream("Hi")) == ["Hi"]
    with pytest.raises(errors.NetworkError):
        list(chat.stream("Hi"))


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_a_call_that_comes_whole_is_streamed_whole(ai, host, wire):
    whole, events, _ = getattr(model_answers, wire)(Reply(calls=[("look", {"at": "a"})]), ["a"])
    if wire == "anthropic":
        events = [{"type": "message_start", "message": whole}, events[-1]]
    host.will(stream_of(*(event for event in events if not event["type"].endswith(".delta"))))
    *pieces, answer = ai.events("Hi", tools=[{"name": "look"}])
    assert json.loads("".join(piece.text for piece in pieces)) == answer.tool_calls[0].args == {"at": "a"}


@pytest.mark.parametrize("wire", ["anthropic"])
def test_two_answers_in_one_stream_are_not_joined(ai, host):
    _, events, _ = model_answers.anthropic(Reply("one two"), [])
    again = [{"type": "message_start", "message": {"id": "another"}}, *events[1:]]
    host.will(stream_of(*events[:3], *again))
    with pytest.raises(errors.NetworkError):
        list(ai.stream("Hi"))


def test_a_signature_on_a_call_without_an_id_goes_back(chat, host):
    call = {"id": "", "function": {"name": "look", "arguments": "{}"}, "extra_content": {"google": "on the call"}}
    host.will(
        Failure(200, {"choices": [{"message": {"tool_calls": [call], "extra_content": {"google": "on the turn"}}}]})
    )
    answer = chat.chat_response("Hi")
    chat.chat([*answer.messages, Message.tool(answer.tool_calls[0], "x")])
    turn = host.last["messages"][1]
    assert (turn["extra_content"], turn["tool_calls"][0]["extra_content"]) == (
        {"google": "on the turn"},
        call["extra_content"],
    )


def test_later_requests_have_the_first_ones_key_and_headers_and_no_cookie(make_ai, host):
    ai = make_ai(headers={"X-Team": "blue"})
    host.will(Failure(500, headers={"set-cookie": "account=first"}))
    ai.chat("Hi")
    ai.chat("Ho")
    first, second, third = ({k: v for k, v in s.headers.items() if "stainless" not in k} for s in host.seen)
    assert first == second == third
    assert second["x-team"] == "blue"
    make_ai(api_key="of-another-account").chat("Hi")
    assert "cookie" not in host.seen[-1].headers
