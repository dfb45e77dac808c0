"""Calls to models are recorded without their contents, and `limits.tokens` cannot be dodged."""
import base64
import gzip
import json
import os
import signal
import socket
import ssl
import struct
import zlib

import psutil
import pytest
from websockets.frames import Frame, Opcode

from lab import sandboxfile, wait_for
from lab.http2 import Http2

PRIVATE = "canary-private-words"
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
COMPLETIONS = "/v1/completions"
GEMINI = "/v1beta/models/asked"
VERTEX = "/v1/projects/p/locations/l/publishers"
ASK = {"model": "asked", "max_tokens": 500, "messages": [{"role": "user", "content": PRIVATE}]}


def events(*items):
    return [f"data: {json.dumps(item)}\n\n".encode() for item in items]


# Each reply stands for 100 tokens in, 60 of them cached, and 40 out, 30 of them reasoning.
CHAT_CALL = {"tool_calls": [{"function": {"name": "run", "arguments": PRIVATE}}]}
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 40,
    "total_tokens": 140,
    "prompt_tokens_details": {"cached_tokens": 60},
    "completion_tokens_details": {"reasoning_tokens": 30},
}
CHAT_REPLY = {"model": "m-1", "choices": [{"message": CHAT_CALL}], "usage": CHAT_USAGE}
CHAT_EVENTS = events(
    {"model": "m-1", "choices": [{"delta": CHAT_CALL}], "usage": None},
    {"model": "m-1", "choices": [], "usage": CHAT_USAGE},
) + [b"data: [DONE]\n\n"]
ITEM = {"type": "function_call", "name": "run", "arguments": PRIVATE}
RESPONSE = {
    "model": "m-1",
    "tools": [{"type": "function", "name": "offered"}],
    "output": [ITEM],
    "usage": {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens": 40,
        "output_tokens_details": {"reasoning_tokens": 30},
        "total_tokens": 140,
    },
}
RESPONSE_EVENTS = [
    {"type": "response.created", "response": {**RESPONSE, "output": [], "usage": None}},
    {"type": "response.output_item.added", "item": ITEM},
    {"type": "response.completed", "response": RESPONSE},
]
BLOCK = {"type": "tool_use", "name": "run", "input": {"name": PRIVATE}}
INPUT = {"input_tokens": 15, "cache_creation_input_tokens": 25, "cache_read_input_tokens": 60}
MESSAGE = {"model": "m-1", "content": [BLOCK], "usage": {**INPUT, "output_tokens": 40}}
MESSAGE_EVENTS = events(
    {"type": "message_start", "message": {"model": "m-1", "usage": {**INPUT, "output_tokens": 1}}},
    {"type": "content_block_start", "content_block": BLOCK},
    {"type": "message_delta", "usage": {"input_tokens": 15, "output_tokens": 40}},
    {"type": "message_stop"},
)
STEPS = [{"type": "compaction", "input_tokens": 90, "output_tokens": 35}]
LAST_STEP = {"input_tokens": 10, "output_tokens": 5}
COMPACTED = {**MESSAGE, "usage": {**LAST_STEP, "iterations": STEPS + [LAST_STEP]}}
CANDIDATES = [
    {
        "candidates": [{"content": {"parts": [{"text": PRIVATE}]}}],
        "usageMetadata": {"promptTokenCount": 100, "totalTokenCount": 101},
    },
    {
        "candidates": [{"content": {"parts": [{"functionCall": {"name": "run", "args": {}}}]}}],
        "modelVersion": "m-1",
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 30,
            "totalTokenCount": 140,
        },
    },
]
REPORTED = {"model": "m-1", "input_tokens": 100, "output_tokens": 40, "tools": ["run"]}


@pytest.fixture
def api(lab):
    origin = lab.origin("api.openai.com")
    serve(origin, CHAT, CHAT_REPLY)
    return origin


def serve(origin, path, reply, **options):
    """A list is sent in pieces."""
    origin.routes[path] = lambda exchange, _: exchange.reply(
        iter(reply) if isinstance(reply, list) else reply, **options
    )


def serve_slowly(origin, path, pieces):
    def one_by_one():
        for piece in pieces:
            yield piece
            origin.proceed.acquire(timeout=20)

    origin.routes[path] = lambda exchange, _: exchange.reply(one_by_one())


def limited(keyweir, origin, tokens=200):
    return keyweir.start(allow=[origin.name], limits={"tokens": tokens})


def call(box, origin, path=CHAT, body=ASK, headers=None):
    body = json.dumps(body) if isinstance(body, dict) else body
    return box.request(origin.url + path, "POST", body, headers)


def begin_call(box, origin, path, first_piece, body=ASK):
    connection = box.http(origin.name)
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    assert response.read(len(first_piece)) == first_piece
    return connection, response


def hang_up(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def records(box, count):
    wait_for(lambda: len(box.log.find("llm")) == count, lambda: box.log.text)
    return box.log.find("llm")


def test_each_kind_of_call_is_recorded_without_its_contents(lab, keyweir):
    gateway = lab.origin()
    box = keyweir.start(allow=[gateway.name], inspect="all")
    calls = [
        (CHAT, CHAT_REPLY),
        ("/openai/deployments/d/chat/completions", CHAT_EVENTS),
        (RESPONSES, RESPONSE),
        ("/backend-api/codex/responses", events(*RESPONSE_EVENTS)),
        (MESSAGES, MESSAGE),
        (MESSAGES, COMPACTED),
        ("/anthropic/v1/messages", MESSAGE_EVENTS),
        (GEMINI + ":generateContent", CANDIDATES[1]),
        (GEMINI + ":streamGenerateContent", events(*CANDIDATES)),
        (GEMINI + ":streamGenerateContent", [json.dumps(CANDIDATES, indent=2).encode()]),
    ]
    for path in "/forms/1/responses", MESSAGES + "/count_tokens":
        assert call(box, gateway, path).status == 200
    for path, reply in calls:
        serve(gateway, path, reply)
        sent = b"".join(reply) if isinstance(reply, list) else json.dumps(reply).encode()
        assert call(box, gateway, f"{path}?key={PRIVATE}").body == sent
        assert json.loads(gateway.requests[-1].body) == ASK
    for (path, _), record in zip(calls, records(box, len(calls))):
        assert record.items() >= {**REPORTED, "host": gateway.name, "path": path + "?key="}.items()
        assert "estimated" not in record and box.log.wait("http", conn=record["conn"])
    assert PRIVATE not in box.log.text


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


def test_cached_input_counts_once_when_a_gateway_reports_it_twice(api, keyweir):
    cache = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 25}
    box = limited(keyweir, api, 1000)
    for path, reply in (CHAT, CHAT_REPLY), (RESPONSES, RESPONSE):
        serve(api, path, {**reply, "usage": {**reply["usage"], **cache}})
        assert call(box, api, path).status == 200
    assert [(r["input_tokens"], r["output_tokens"]) for r in records(box, 2)] == [(100, 40)] * 2


def test_what_makes_no_model_generate_is_free(api, keyweir):
    box = limited(keyweir, api, 100)
    assert [call(box, api).status for _ in range(2)] == [200, 429]
    for path in [
        VERTEX + "/anthropic/models/count-tokens:rawPredict",
        VERTEX + "/google/models/m:computeTokens",
        "/anthropic/v1/messages/count_tokens?beta=true",
        "/v1alpha/projects/p/locations/l/workspaces/w/invoke/v1/messages/count_tokens",
        "/model/anthropic.claude/count-tokens",
        "/openai/v1/responses/input_tokens",
        "/openai/files?api-version=2024-10-21",
        "/v1internal:loadCodeAssist",
        "/v1internal:onboardUser",
        "/v1internal:retrieveUserQuota",
    ]:
        assert call(box, api, path).status == 200, path
    assert call(box, api, VERTEX + "/anthropic/models/claude:rawPredict").status == 429
    assert call(box, api, "/v1internal:completeCode").status == 403
    assert len(box.log.find("llm")) == 1


def test_embeddings_cost_their_input_alone(api, keyweir):
    vectors = [{"embeddings": {"statistics": {"token_count": 4}, "values": [0.5]}}] * 2
    estimate = (len(json.dumps(ASK)) + 1) // 2
    calls = [
        ("/v1/embeddings", {"usage": {"total_tokens": 8}}, 8),
        ("/openai/deployments/d/embeddings", {"usage": {"prompt_tokens": 8, "total_tokens": 8}}, 8),
        ("/models/embeddings", {"usage": {"prompt_tokens": 8, "total_tokens": 8}}, 8),
        ("/v2/embed", {"meta": {"billed_units": {"input_tokens": 8}}}, 8),
        (VERTEX + "/google/models/text-embedding-005:predict", {"predictions": vectors}, 8),
        (GEMINI + ":embedContent", {"usageMetadata": {"promptTokenCount": 8}}, 8),
        (GEMINI + ":batchEmbedContents", {"embeddings": [{"values": [0.5]}]}, estimate),
    ]
    box = limited(keyweir, api, 1000)
    for path, reply, _ in calls:
        serve(api, path, reply)
        assert call(box, api, path).status == 200, path
    for (path, _, tokens), record in zip(calls, records(box, len(calls))):
        assert (record["input_tokens"], record["output_tokens"]) == (tokens, 0), path
        assert ("estimated" in record) == (tokens == estimate)


def test_azures_and_code_assists_own_routes_are_counted(api, keyweir):
    box, deployment = limited(keyweir, api, 1000), "/openai/deployments/d/completions"
    serve(api, deployment, CHAT_REPLY)
    serve(api, "/v1internal:generateContent", {}, status=504)
    assert call(box, api, deployment).status == 200
    config = {"maxOutputTokens": 10, "candidateCount": 3}
    call(box, api, "/v1internal:generateContent", {"request": {"generationConfig": config}})
    assert [record["output_tokens"] for record in records(box, 2)] == [40, 30]


def test_the_clouds_model_apis_are_counted(lab, keyweir):
    hosts = [
        "bedrock-mantle.us-east-1.api.aws",
        "aws-external-anthropic.us-west-2.api.aws",
        "bedrock-runtime-fips.us-east-1.amazonaws.com",
        "claude.googleapis.com",
        "claude.us.rep.googleapis.com",
        "us-east5-aiplatform.googleapis.com",
        "mine.cognitiveservices.azure.com",
    ]
    origins = [lab.origin(host) for host in hosts]
    box = keyweir.start(allow=["*"], inspect="needed", limits={"tokens": 140 * len(hosts)})
    for origin in origins:
        serve(origin, MESSAGES, MESSAGE)
        assert call(box, origin, "/v1/images/generations").status == 403, origin.name
        assert call(box, origin, MESSAGES).status == 200
    assert [call(box, origin, MESSAGES).status for origin in origins] == [429] * len(hosts)
    assert all(len(origin.requests) == 1 for origin in origins)


def aws_message(kind, payload):
    headers = b"\x0b:event-type\x07" + struct.pack(">H", len(kind)) + kind.encode()
    payload = json.dumps(payload).encode()
    message = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def test_bedrocks_own_formats_are_counted(lab, keyweir):
    from botocore.eventstream import EventStreamBuffer

    bedrock, model = lab.origin("bedrock-runtime.us-east-1.amazonaws.com"), "us.anthropic.m-v1:0"
    usage = {"inputTokens": 15, "cacheWriteInputTokens": 25, "cacheReadInputTokens": 60}
    usage = {"usage": {**usage, "outputTokens": 40, "totalTokens": 140}}
    tool = {"toolUse": {"name": "run", "input": {"name": PRIVATE}}}
    chunks = b"".join(
        aws_message("chunk", {"bytes": base64.b64encode(event[6:]).decode(), "p": "abc"})
        for event in MESSAGE_EVENTS
    )
    parsed = EventStreamBuffer()
    parsed.add_data(chunks)
    assert [message.headers[":event-type"] for message in parsed] == ["chunk"] * 4
    replies = {
        "invoke": MESSAGE,
        "invoke-with-response-stream": [chunks[at:][:7] for at in range(0, len(chunks), 7)],
        "converse": {"output": {"message": {"content": [tool]}}, **usage},
        "converse-stream": [
            aws_message("contentBlockStart", {"start": tool}),
            aws_message("metadata", usage),
        ],
    }
    box, path = limited(keyweir, bedrock, 140 * 4), "/model/us.anthropic.m-v1%3A0/"
    for action, reply in replies.items():
        serve(bedrock, path + action, reply)
        assert call(box, bedrock, path + action, {"messages": []}).status == 200
    for record, name in zip(records(box, 4), ["m-1", "m-1", model, model]):
        assert record.items() >= {**REPORTED, "model": name}.items() and "estimated" not in record
    assert call(box, bedrock, path + "converse").status == 429


def test_a_header_that_the_client_signed_for_aws_stays(api, keyweir):
    box = limited(keyweir, api, 1000)
    for names, kept in ("accept-encoding;host", "gzip"), ("host", "identity"):
        claim = f"Credential=AKID/20260101/r/bedrock/aws4_request, SignedHeaders={names}"
        signed = {"Authorization": f"AWS4-HMAC-SHA256 {claim}, Signature={'0' * 64}"}
        call(box, api, headers={**signed, "Accept-Encoding": "gzip"})
        assert api.requests[-1].headers["Accept-Encoding"] == kept


def test_another_rule_for_the_host_is_no_way_around_a_budget(api, keyweir):
    box = keyweir.start(allow=["preset:codex", {"host": api.name, "limits": {"tokens": 100}}])
    assert [call(box, api).status for _ in range(2)] == [200, 429] and len(api.requests) == 1


def test_a_reload_and_a_new_gate_keep_what_is_spent_and_held(api, keyweir):
    keyweir.expect_gate_restart = True
    box = limited(keyweir, api, 100)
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


def test_a_stream_without_usage_is_estimated(api, keyweir):
    serve(api, CHAT, events(*[{"choices": [{"delta": {"content": "word"}}]}] * 100))
    box = limited(keyweir, api)
    assert [call(box, api).status for _ in range(2)] == [200, 429] and len(api.requests) == 1
    record = box.log.wait("llm", estimated=True, model="asked")
    assert record["input_tokens"] == (len(json.dumps(ASK)) + 1) // 2
    assert 200 <= record["output_tokens"] <= 500


def test_the_text_of_every_prompt_in_a_list_is_charged(api, keyweir):
    serve(api, COMPLETIONS, {"choices": [{"text": "word " * 100}] * 200})
    box, body = limited(keyweir, api, 15000), {"prompt": ["a"] * 200, "max_tokens": 100}
    assert [call(box, api, COMPLETIONS, body).status for _ in range(2)] == [200, 429]
    assert box.log.wait("llm", estimated=True)["output_tokens"] == 20000 and len(api.requests) == 1


def test_every_prompt_in_a_list_is_held(api, keyweir):
    pieces = events({"choices": [{"text": "word"}]}) * 2
    serve_slowly(api, COMPLETIONS, pieces)
    box, body = limited(keyweir, api, 15000), {"prompt": ["a"] * 200, "max_tokens": 100}
    connection, _ = begin_call(box, api, COMPLETIONS, pieces[0], body)
    refusal = call(box, api)
    assert refusal.status == 429 and refusal.headers["Retry-After"] and len(api.requests) == 1
    assert "x-should-retry" not in refusal.headers
    api.proceed.release(2)
    connection.close()


def test_a_list_of_token_numbers_is_one_prompt(api, keyweir):
    serve(api, COMPLETIONS, {"choices": [{"text": "word " * 100}]})
    box = limited(keyweir, api, 10**6)
    prompts = ["a", [], [1, 2, 3], [[1, 2, 3], [4, 5]], ["a", "b", "c"]]
    for prompt in prompts:
        call(box, api, COMPLETIONS, {"prompt": prompt, "max_tokens": 10, "n": 2})
    assert [r["output_tokens"] for r in records(box, len(prompts))] == [20, 20, 20, 40, 60]


def test_media_is_stored_input_unless_it_is_in_the_request(api, keyweir):
    serve(api, CHAT, {"choices": []})
    box, expected = limited(keyweir, api, 10**7), []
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
    box = limited(keyweir, api)
    connection, response = begin_call(box, api, path, pieces[0])
    response.close()
    hang_up(connection.sock)
    api.proceed.release()
    box.log.wait("llm", estimated=True, input_tokens=100, output_tokens=output)
    assert call(box, api).status == 429 and len(api.requests) == 1
    api.proceed.release(4)


def test_cancelling_before_any_reply_costs_stored_input_too(api, keyweir):
    api.routes[RESPONSES] = lambda *_: api.proceed.acquire(timeout=20)
    box = limited(keyweir, api)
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
    box = limited(keyweir, api)
    assert [call(box, api).status for _ in range(2)] == [status, next_status]
    assert box.log.wait("llm", status=status)["output_tokens"] == (500 if status == 504 else 0)


def test_calls_in_parallel_cannot_spend_the_same_tokens(api, keyweir):
    api.routes[CHAT] = lambda exchange, _: (
        api.proceed.acquire(timeout=20) and exchange.reply(CHAT_REPLY)
    )
    box, body = limited(keyweir, api, 1000), json.dumps(ASK).encode()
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


def test_compression_hides_nothing(api, keyweir):
    coded = {"Content-Encoding": "gzip"}
    serve(api, CHAT, gzip.compress(json.dumps(CHAT_REPLY).encode()), headers=coded)
    box = limited(keyweir, api)
    body = gzip.compress(json.dumps(ASK).encode())
    assert call(box, api, CHAT, body, {**coded, "Accept-Encoding": "compress"}).status == 200
    assert api.requests[0].headers.get_all("Accept-Encoding") == ["identity"]
    box.log.wait("llm", **REPORTED)
    assert call(box, api, RESPONSES, gzip.compress(b'{"background":true}'), coded).status == 403


def test_a_path_counts_however_it_is_spelled(lab, keyweir):
    gateway = lab.origin()
    serve(gateway, CHAT, CHAT_REPLY)
    box = keyweir.start(allow=[{"host": gateway.name, "limits": {"tokens": 100}}])
    assert call(box, gateway).status == 200
    for path in "/V1/Messages/", "//v1//messages;a", "/v1/%6dessages", "/v1%2fchat%2Fcompletions":
        assert call(box, gateway, path).status == 429, path
    for path in "/v1/x/../messages", "/v1/messages#", "/v1/messages/batches", "/v1/batches":
        assert call(box, gateway, path).status == 403, path
    assert len(gateway.requests) == 1 and call(box, gateway, "/other").status == 200


UNCOUNTABLE = [
    (RESPONSES, {"background": True}),
    (RESPONSES, '{"b\\u0061ckground": true, "background": false}'),
    (RESPONSES, '{"input": "", "x": ' + "[" * 300 + "]" * 300 + ', "background": true}'),
    (RESPONSES, '{"background": true}'.encode("utf-16")),
    ("/v1/batches", {}),
    (GEMINI + ":batchGenerateContent", {}),
    ("/v1/images/generations", {}),
]


@pytest.mark.parametrize("limits", [{}, {"tokens": 10**6}], ids=["unlimited", "limited"])
def test_what_cannot_be_counted_is_refused_only_under_a_limit(api, keyweir, limits):
    box = keyweir.start(allow=[api.name], inspect="all", limits=limits)
    responses = [call(box, api, path, body) for path, body in UNCOUNTABLE]
    responses.append(box.request(f"{api.url}{GEMINI}:generateContent?$httpMethod=POST"))
    for response in responses:
        assert response.status == (403 if limits else 200)
        assert not limits or b"cannot be counted" in response.body
    assert sum(bool(r.sha256) for r in api.requests) == (0 if limits else len(responses))
    assert call(box, api, MESSAGES + "/count_tokens").status == 200


def test_a_method_in_the_query_makes_a_write(lab, api, keyweir):
    other = lab.origin()
    box = keyweir.start(allow=[api.name, other.name], inspect="all", limits={"tokens": 10**6})
    queries = ["$httpMethod=POST", "a=b&%24http%4dethod=POST", "a;$HTTPMETHOD", "%2524httpMethod="]
    for path in GEMINI + ":predict", GEMINI + ":batchGenerateContent", CHAT, "/v1/uploads/../a":
        for method in "GET", "DELETE":
            for query in queries:
                response = box.request(f"{api.url}{path}?{query}", method)
                assert response.status == 403 and b"cannot be counted" in response.body, query
    assert not api.requests
    for url in (
        f"{api.url}/v1/models?a=$httpMethod&$httpMethods=POST",
        f"{api.url}{GEMINI}:countTokens?$httpMethod=POST",
        f"{other.url}{GEMINI}:predict?$httpMethod=POST",
    ):
        assert box.request(url).status == 200, url


def test_a_model_api_cannot_be_reached_unopened(lab, api, keyweir):
    other = lab.origin()
    box = keyweir.start(
        allow=[f"tcp://{api.name}:443", f"udp://{api.name}:443", api.ipv4, other.name],
        inspect="needed",
        limits={"tokens": 100},
    )
    with pytest.raises((ssl.SSLError, ConnectionError)):
        box.tls(api.ipv4, sni=api.name)
    box.connect(api.name, 443, socket.SOCK_DGRAM).send(b"hello")
    wait_for(lambda: box.log.find(verdict="deny", proto="udp", host=api.name))
    assert not api.connections
    assert [call(box, api).status for _ in range(2)] == [200, 429]
    assert box.request(other.url).status == 200
    assert not box.log.wait("connect", host=other.name)["inspected"]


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


def test_names_are_capped_and_hold_no_secret(api, keyweir):
    keyweir.env["OPENAI_API_KEY"] = key = "sk-canary-real-value"
    names = [key, "", "\0", "a\n\x1b", "a\n\x1b"] + [f"{n}" + "x" * 999 for n in range(99)]
    serve(api, MESSAGES, {**MESSAGE, "model": "m" * 9999, "content": [{"name": n} for n in names]})
    box = keyweir.start(allow=[api.name], secrets=["OPENAI_API_KEY"])
    call(box, api, MESSAGES)
    record = box.log.wait("llm", model="m" * 128)
    assert record["tools"][:4] == ["*" * len(key), "?", "a\n\x1b", "0" + "x" * 127]
    assert len(record["tools"]) == 32


@pytest.mark.release
def test_large_bodies_take_no_memory(api, keyweir):
    picture = [b"A" * (1 << 20)] * 100
    serve(api, MESSAGES, [b'{"picture":"', *picture, b'",' + json.dumps(MESSAGE).encode()[1:]])
    box = limited(keyweir, api)
    assert call(box, api, MESSAGES, iter([b'{"picture":"', *picture, b'"}'])).status == 200
    box.log.wait("llm", **REPORTED)
    assert psutil.Process(box.gate_pid).memory_info().rss < 16 << 20


def frame(message, mask):
    return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=mask)


def read_message(stream):
    if len(start := stream.read(2)) < 2:
        return None
    size = start[1] & 127
    size = int.from_bytes(stream.read(2), "big") if size == 126 else size
    key = stream.read(4) if start[1] & 128 else bytes(4)
    return json.loads(bytes(byte ^ key[i % 4] for i, byte in enumerate(stream.read(size))))


class Socket:
    """A WebSocket to an origin that answers each message with the events that it lists."""

    def __init__(self, box, origin):
        self.arrived = []
        origin.routes[RESPONSES] = self._serve
        self.sock = box.tls(origin.name)
        self.sock.sendall(
            f"GET {RESPONSES} HTTP/1.1\r\nHost: {origin.name}\r\nConnection: Upgrade\r\n"
            "Upgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n".encode()
        )
        self.stream = self.sock.makefile("rb")
        self.status = int(self.stream.readline().split()[1])
        while self.stream.readline() != b"\r\n":
            pass

    def _serve(self, exchange, _):
        exchange.wfile.write(
            b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        )
        while message := read_message(exchange.rfile):
            self.arrived.append(message)
            for event in message["answer"]:
                exchange.wfile.write(frame(event, False))

    def ask(self, answer, type="response.create", **fields):
        self.sock.sendall(frame({"type": type, "answer": answer, **fields}, True))
        try:
            return [read_message(self.stream) for _ in answer] == answer
        except (ConnectionError, ssl.SSLError):
            return False

    def close(self):
        self.stream.close()
        hang_up(self.sock)


def test_each_call_on_a_websocket_counts(api, keyweir):
    box = limited(keyweir, api)
    websocket = Socket(box, api)
    assert "Sec-WebSocket-Extensions" not in api.requests[0].headers
    assert websocket.ask([{"type": "error"}])
    assert websocket.ask(RESPONSE_EVENTS) and websocket.ask(RESPONSE_EVENTS)
    refused, *answered = records(box, 3)
    assert refused["output_tokens"] == 0 and all(r.items() >= REPORTED.items() for r in answered)
    assert not websocket.ask(RESPONSE_EVENTS) and len(websocket.arrived) == 3
    box.log.wait("finding", kind="limit_tokens")
    assert Socket(box, api).status == 429 and len(api.requests) == 1


def test_a_provoked_error_does_not_free_a_call_on_a_websocket(api, keyweir):
    box = limited(keyweir, api, 10000)
    websocket = Socket(box, api)
    websocket.ask([], max_output_tokens=9000)
    assert websocket.ask([{"type": "error"}], type="nonsense")
    assert websocket.ask([{"type": "error"}], max_output_tokens=1)
    assert websocket.ask(RESPONSE_EVENTS, max_output_tokens=50)
    websocket.close()
    assert [r["output_tokens"] for r in records(box, 3)] == [0, 40, 9000]


def test_open_calls_on_a_websocket_are_capped(api, keyweir):
    box = keyweir.start(allow=[api.name], inspect="all")
    websocket = Socket(box, api)
    assert [websocket.ask(RESPONSE_EVENTS[:1]) for _ in range(33)] == [True] * 32 + [False]
    assert all(record["estimated"] for record in records(box, 32)) and len(websocket.arrived) == 32


def test_compressed_frames_end_a_websocket(api, keyweir):
    box = limited(keyweir, api)
    websocket = Socket(box, api)
    websocket.sock.sendall(b"\xc1" + frame({"answer": []}, True)[1:])
    assert "extensions" in box.log.wait("http", verdict="deny")["reason"]
    assert not websocket.arrived
