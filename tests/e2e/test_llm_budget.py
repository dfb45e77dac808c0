"""`limits.tokens`: a spent budget refuses calls, and running calls reserve their tokens."""
import json
import os
import signal

import pytest

from lab import sandboxfile, wait_for
from lab.llm import (
    ASK,
    CHAT,
    CHAT_EVENTS,
    CHAT_REPLY,
    COMPLETIONS,
    begin_call,
    call,
    events,
    openai_origin,
    records,
    serve_slowly,
    with_budget,
)


@pytest.fixture
def api(lab):
    return openai_origin(lab)


@pytest.mark.parametrize("on_rule", [False, True])
def test_a_spent_budget_answers_429(lab, api, keyweir, on_rule):
    other, limits = lab.origin("api.x.ai"), {"tokens": 200}
    box = keyweir.start(
        allow=[{"host": api.name, "limits": limits if on_rule else {}}, other.name],
        limits={} if on_rule else limits,
    )
    responses = [call(box, api) for _ in range(4)]
    assert [r.status for r in responses] == [200, 200, 429, 429] and len(api.requests) == 2
    assert "limit on tokens" in responses[-1].headers["X-Keyweir-Denied"]
    assert responses[-1].headers["x-should-retry"] == "false"
    assert ("rule" in box.log.wait("finding", kind="limit_tokens")) == on_rule
    assert call(box, other).status == (200 if on_rule else 429)
    assert box.request(api.url + "/v1/models").status == 200
    assert "200 tokens" in keyweir("check", "-f", keyweir.folder / "Sandboxfile").stdout


def test_another_rule_for_the_host_is_no_way_around_a_budget(api, keyweir):
    box = keyweir.start(allow=["preset:codex", {"host": api.name, "limits": {"tokens": 100}}])
    assert [call(box, api).status for _ in range(2)] == [200, 429] and len(api.requests) == 1


def test_a_reload_and_a_new_gate_keep_what_is_spent_and_held(api, keyweir):
    keyweir.expect_gate_restart = True
    box = with_budget(keyweir, api, 100)
    assert [call(box, api).status for _ in range(2)] == [200, 429]
    for tokens, status in (140, 429), (700, 200):
        text = sandboxfile(allow=[api.name], limits={"tokens": tokens})
        (keyweir.folder / "Sandboxfile").write_text(text)
        assert keyweir("reload", box.id).returncode == 0 and call(box, api).status == status
    serve_slowly(api, CHAT, CHAT_EVENTS)
    begin_call(box, api, CHAT, CHAT_EVENTS[0])
    os.kill(box.gate_pid, signal.SIGKILL)
    box.log.wait("finding", kind="gate_restart")
    refusal = call(box, api)
    assert refusal.status == 429 and "Retry-After" not in refusal.headers
    assert len(api.requests) == 3
    api.proceed.release(3)


def test_every_prompt_in_a_list_is_held(api, keyweir):
    pieces = events({"choices": [{"text": "word"}]}) * 2
    serve_slowly(api, COMPLETIONS, pieces)
    box, body = with_budget(keyweir, api, 15000), {"prompt": ["a"] * 200, "max_tokens": 100}
    connection, _ = begin_call(box, api, COMPLETIONS, pieces[0], body)
    refusal = call(box, api)
    assert refusal.status == 429 and refusal.headers["Retry-After"] and len(api.requests) == 1
    assert "x-should-retry" not in refusal.headers
    api.proceed.release(2)
    connection.close()


def test_calls_in_parallel_cannot_spend_the_same_tokens(api, keyweir):
    api.routes[CHAT] = lambda exchange, _: (
        api.proceed.acquire(timeout=20) and exchange.reply(CHAT_REPLY)
    )
    box, body = with_budget(keyweir, api, 1000), json.dumps(ASK).encode()
    connections = [box.http(api.name) for _ in range(6)]
    for connection in connections:
        connection.request("POST", CHAT, body[:-1], {"Content-Length": len(body)})
    wait_for(lambda: len(api.requests) == 6)
    for connection in connections[:2]:
        connection.send(body[-1:])
    wait_for(lambda: sum(bool(request.sha256) for request in api.requests) == 2)
    for connection in connections[2:]:
        connection.send(body[-1:])
        response = connection.getresponse()
        assert response.status == 429 and response.headers["Retry-After"]
    api.proceed.release(3)
    assert [r["output_tokens"] for r in records(box, 2)] == [40, 40]
    assert sum(bool(request.sha256) for request in api.requests) == 2
    assert call(box, api).status == 200, "what was held and not used comes back"


@pytest.mark.parametrize(
    "allow, limits, pinned, fault",
    [
        ("*", {"tokens": 5}, "api.anthropic.com", "limit on tokens"),
        ("*", {"tokens": 5}, "*.googleapis.com", "limit on tokens"),
        ("*", {"tokens": 5}, "mine.openai.azure.com", "limit on tokens"),
        ("*", {"tokens": 5}, "*.us-east-1.api.aws", "limit on tokens"),
        ("*", {"tokens": 5}, "api*.openai.com", "limit on tokens"),
        ("*", {"tokens": 5}, "*.example.com", None),
        ("*", {"tokens": 5}, "*.s3.amazonaws.com", None),
        ({"host": "*", "limits": {"tokens": 5}}, {}, "api.openai.com", "limit on tokens"),
        ({"host": "a.example", "limits": {"tokens": 5}}, {}, "a.example", "TLS opened"),
        ({"host": "a.example:7000", "limits": {"tokens": 5}}, {}, "b.example", "raw TCP"),
    ],
)
def test_a_limit_that_could_not_count_is_an_error(keyweir, allow, limits, pinned, fault):
    text = sandboxfile(allow=[allow], limits=limits, passthrough=[pinned])
    result = keyweir("check", "-f", keyweir.write("Sandboxfile", text))
    assert result.returncode == (2 if fault else 0) and (fault or "") in result.stderr
