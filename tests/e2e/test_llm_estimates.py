"""What a call to a model is charged when its reply does not report the usage."""
import json

import pytest

from lab import wait_for
from lab.http2 import Http2
from lab.llm import (
    ASK,
    CANDIDATES,
    CHAT,
    COMPLETIONS,
    GEMINI,
    MESSAGES,
    MESSAGE_EVENTS,
    RESPONSES,
    begin_call,
    call,
    events,
    hang_up,
    openai_origin,
    records,
    serve,
    serve_slowly,
    with_budget,
)


@pytest.fixture
def api(lab):
    return openai_origin(lab)


def test_a_stream_without_usage_is_estimated(api, keyweir):
    serve(api, CHAT, events(*[{"choices": [{"delta": {"content": "word"}}]}] * 100))
    box = with_budget(keyweir, api)
    assert [call(box, api).status for _ in range(2)] == [200, 429] and len(api.requests) == 1
    record = box.log.wait("llm", estimated=True, model="asked")
    assert record["input_tokens"] == (len(json.dumps(ASK)) + 1) // 2
    assert 200 <= record["output_tokens"] <= 500


def test_the_text_of_every_prompt_in_a_list_is_charged(api, keyweir):
    serve(api, COMPLETIONS, {"choices": [{"text": "word " * 100}] * 200})
    box, body = with_budget(keyweir, api, 15000), {"prompt": ["a"] * 200, "max_tokens": 100}
    assert [call(box, api, COMPLETIONS, body).status for _ in range(2)] == [200, 429]
    assert box.log.wait("llm", estimated=True)["output_tokens"] == 20000 and len(api.requests) == 1


def test_a_list_of_token_numbers_is_one_prompt(api, keyweir):
    serve(api, COMPLETIONS, {"choices": [{"text": "word " * 100}]})
    box = with_budget(keyweir, api, 10**6)
    prompts = ["a", [], [1, 2, 3], [[1, 2, 3], [4, 5]], ["a", "b", "c"]]
    for prompt in prompts:
        call(box, api, COMPLETIONS, {"prompt": prompt, "max_tokens": 10, "n": 2})
    assert [r["output_tokens"] for r in records(box, len(prompts))] == [20, 20, 20, 40, 60]


def test_media_is_stored_input_unless_it_is_in_the_request(api, keyweir):
    serve(api, CHAT, {"choices": []})
    box, expected = with_budget(keyweir, api, 10**7), []
    for url, stored in ("https://media.example/data:a", 131072), ("data:image/png;base64,AA", 0):
        parts = [{"document_url": url}]
        for key in "image_url", "audio_url", "video_url":
            parts += [{key: url}, {key: {"url": url, "detail": "high"}}]
        for part in parts:
            body = json.dumps({"messages": [{"content": [part]}]})
            assert call(box, api, CHAT, body).status == 200
            expected.append((len(body) + 1) // 2 + stored)
    assert [r["input_tokens"] for r in records(box, len(expected))] == expected


@pytest.mark.parametrize(
    "path, pieces, output",
    [
        (MESSAGES, MESSAGE_EVENTS, 500),
        (GEMINI + ":streamGenerateContent", events(*CANDIDATES), 32768),
    ],
    ids=["capped", "uncapped"],
)
def test_hanging_up_early_costs_what_was_ordered(api, keyweir, path, pieces, output):
    serve_slowly(api, path, pieces)
    box = with_budget(keyweir, api)
    connection, response = begin_call(box, api, path, pieces[0])
    response.close()
    hang_up(connection.sock)
    api.proceed.release()
    box.log.wait("llm", estimated=True, input_tokens=100, output_tokens=output)
    assert call(box, api).status == 429 and len(api.requests) == 1
    api.proceed.release(4)


def test_cancelling_before_any_reply_costs_stored_input_too(api, keyweir):
    api.routes[RESPONSES] = lambda *_: api.proceed.acquire(timeout=20)
    box = with_budget(keyweir, api)
    client = Http2(box.tls(api.name, alpn=["h2"]), api.name)
    number = client.request(RESPONSES, method="POST", end=False)
    client.send_body(number, b'{"previous_response_id":"r","max_output_tokens":16}', end=True)
    wait_for(lambda: api.requests and api.requests[0].sha256)
    client.connection.reset_stream(number)
    client.flush()
    assert box.log.wait("llm", estimated=True, output_tokens=16)["input_tokens"] > 131072
    api.proceed.release()


@pytest.mark.parametrize("status, next_status", [(400, 400), (529, 529), (504, 429)])
def test_a_refusal_is_free_but_a_timeout_is_not(api, keyweir, status, next_status):
    serve(api, CHAT, {"error": {"message": "no"}}, status=status)
    box = with_budget(keyweir, api)
    assert [call(box, api).status for _ in range(2)] == [status, next_status]
    assert box.log.wait("llm", status=status)["output_tokens"] == (500 if status == 504 else 0)
