"""`limits.tokens` cannot be evaded by an encoding, a spelling or another route."""
import gzip
import json
import socket
import ssl

import pytest

from lab import wait_for
from lab.llm import (
    ASK,
    CHAT,
    CHAT_REPLY,
    GEMINI,
    MESSAGES,
    REPORTED,
    RESPONSES,
    call,
    openai_origin,
    serve,
    with_budget,
)


@pytest.fixture
def api(lab):
    return openai_origin(lab)


def test_compression_hides_nothing(api, keyweir):
    coded = {"Content-Encoding": "gzip"}
    serve(api, CHAT, gzip.compress(json.dumps(CHAT_REPLY).encode()), headers=coded)
    box = with_budget(keyweir, api)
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
