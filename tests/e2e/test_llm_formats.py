"""Calls to models are recorded in each provider's format, without their contents."""
import base64
import json
import struct
import zlib

import psutil
import pytest

from lab.llm import (
    ASK,
    CANDIDATES,
    CHAT,
    CHAT_EVENTS,
    CHAT_REPLY,
    COMPACTED,
    GEMINI,
    MESSAGE,
    MESSAGES,
    MESSAGE_EVENTS,
    PRIVATE,
    REPORTED,
    RESPONSE,
    RESPONSES,
    RESPONSE_EVENTS,
    VERTEX,
    call,
    events,
    openai_origin,
    records,
    serve,
    with_budget,
)


@pytest.fixture
def api(lab):
    return openai_origin(lab)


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


def test_cached_input_counts_once_when_a_gateway_reports_it_twice(api, keyweir):
    cache = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 25}
    box = with_budget(keyweir, api, 1000)
    for path, reply in (CHAT, CHAT_REPLY), (RESPONSES, RESPONSE):
        serve(api, path, {**reply, "usage": {**reply["usage"], **cache}})
        assert call(box, api, path).status == 200
    assert [(r["input_tokens"], r["output_tokens"]) for r in records(box, 2)] == [(100, 40)] * 2


def test_what_makes_no_model_generate_is_free(api, keyweir):
    box = with_budget(keyweir, api, 100)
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
    box = with_budget(keyweir, api, 1000)
    for path, reply, _ in calls:
        serve(api, path, reply)
        assert call(box, api, path).status == 200, path
    for (path, _, tokens), record in zip(calls, records(box, len(calls))):
        assert (record["input_tokens"], record["output_tokens"]) == (tokens, 0), path
        assert ("estimated" in record) == (tokens == estimate)


def test_azures_and_code_assists_own_routes_are_counted(api, keyweir):
    box, deployment = with_budget(keyweir, api, 1000), "/openai/deployments/d/completions"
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
    box, path = with_budget(keyweir, bedrock, 140 * 4), "/model/us.anthropic.m-v1%3A0/"
    for action, reply in replies.items():
        serve(bedrock, path + action, reply)
        assert call(box, bedrock, path + action, {"messages": []}).status == 200
    for record, name in zip(records(box, 4), ["m-1", "m-1", model, model]):
        assert record.items() >= {**REPORTED, "model": name}.items() and "estimated" not in record
    assert call(box, bedrock, path + "converse").status == 429


def test_a_header_that_the_client_signed_for_aws_stays(api, keyweir):
    box = with_budget(keyweir, api, 1000)
    for names, kept in ("accept-encoding;host", "gzip"), ("host", "identity"):
        claim = f"Credential=AKID/20260101/r/bedrock/aws4_request, SignedHeaders={names}"
        signed = {"Authorization": f"AWS4-HMAC-SHA256 {claim}, Signature={'0' * 64}"}
        call(box, api, headers={**signed, "Accept-Encoding": "gzip"})
        assert api.requests[-1].headers["Accept-Encoding"] == kept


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
    box = with_budget(keyweir, api)
    assert call(box, api, MESSAGES, iter([b'{"picture":"', *picture, b'"}'])).status == 200
    box.log.wait("llm", **REPORTED)
    assert psutil.Process(box.gate_pid).memory_info().rss < 16 << 20
