"""Calls to models on a WebSocket are recorded and counted like any other."""
import json
import ssl

import pytest
from websockets.frames import Frame, Opcode

from lab.llm import (
    REPORTED,
    RESPONSES,
    RESPONSE_EVENTS,
    hang_up,
    openai_origin,
    records,
    with_budget,
)
from lab.websocket import ACCEPT, send_upgrade


@pytest.fixture
def api(lab):
    return openai_origin(lab)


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
        self.sock = send_upgrade(box, origin, RESPONSES, offer_compression=True)
        self.stream = self.sock.makefile("rb")
        self.status = int(self.stream.readline().split()[1])
        while self.stream.readline() != b"\r\n":
            pass

    def _serve(self, exchange, _):
        exchange.wfile.write(ACCEPT)
        while message := read_message(exchange.rfile):
            self.arrived.append(message)
            for event in message["answer"]:
                exchange.wfile.write(frame(event, mask=False))

    def ask(self, answer, type="response.create", **fields):
        self.sock.sendall(frame({"type": type, "answer": answer, **fields}, mask=True))
        try:
            return [read_message(self.stream) for _ in answer] == answer
        except (ConnectionError, ssl.SSLError):
            return False

    def close(self):
        self.stream.close()
        hang_up(self.sock)


def test_each_call_on_a_websocket_counts(api, keyweir):
    box = with_budget(keyweir, api)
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
    box = with_budget(keyweir, api, 10000)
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
    box = with_budget(keyweir, api)
    websocket = Socket(box, api)
    websocket.sock.sendall(b"\xc1" + frame({"answer": []}, mask=True)[1:])
    assert "extensions" in box.log.wait("http", verdict="deny")["reason"]
    assert not websocket.arrived
