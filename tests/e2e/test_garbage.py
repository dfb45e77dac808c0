"""Seeded damage to real conversations, from either side. The gate must outlive it all, leak no key,
and free every connection. The fixture fails a test whose gate died or tripped a sanitizer."""
import contextlib
import gzip
import itertools
import os
import random
import socket

import h2.config
import h2.connection
import psutil
import pytest

from lab import wait_for

NAME = "api.example.com"
KEY = b"canary-real-value"
ROUNDS = int(os.environ.get("KEYWEIR_GARBAGE_ROUNDS", 150))


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        at, other = rng.randrange(len(data)), rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 9])] = rng.choice(
            [rng.randbytes(1), b"\r\n", b"\0", b"0", b"%", data[other : other + 30]]
        )
    return bytes(data[: rng.choice([len(data)] * 4 + [rng.randrange(len(data))])])


def http1_requests(placeholder):
    host, refs = (
        f"HTTP/1.1\r\nHost: {NAME}\r\n",
        f"{'0' * 40} {'1' * 40} refs/heads/a\0report-status",
    )
    return [
        text.encode()
        for text in (
            f"GET /a?k={placeholder} {host}Authorization: Basic dTpw\r\n\r\nHEAD / {host}\r\n",
            f"POST /a {host}Expect: 100-continue\r\nTransfer-Encoding: chunked\r\nContent-Type: "
            f"application/x-www-form-urlencoded\r\n\r\n13\r\nf={placeholder}\r\n0\r\nA: b\r\n\r\n",
            f"GET / {host}Connection: upgrade\r\nUpgrade: websocket\r\n\r\n\x01\x02hi",
            f"POST /r/git-receive-pack {host}Content-Length: {len(refs) + 8}\r\n\r\n"
            f"{len(refs) + 4:04x}{refs}0000",
        )
    ]


HTTP1_REPLIES = [
    b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nA: %s\r\nContent-Length: 17\r\n\r\n%s" % (KEY, KEY),
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n11\r\n%s\r\n0\r\nA: %s\r\n\r\n"
    % (KEY, KEY),
    b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(KEY * 999, mtime=0),
    b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x11%s\x89\0" % KEY,
]


def http2_conversation(placeholder):
    """The bytes of each side."""
    client, server = (
        h2.connection.H2Connection(h2.config.H2Configuration(side)) for side in (True, False)
    )
    head = [(":method", "POST"), (":scheme", "https"), (":authority", NAME), (":path", "/a")]
    client.initiate_connection()
    for number in 1, 3, 5:
        client.send_headers(number, head + [("authorization", placeholder), ("cookie", "a")])
        client.send_data(number, b"body")
    client.send_headers(1, [("a", "b")], end_stream=True)
    client.end_stream(3)
    requests = client.data_to_send()
    server.initiate_connection()
    server.receive_data(requests)
    for number in 1, 3, 5:
        server.send_headers(number, [(":status", "103")])
        server.send_headers(number, [(":status", "200"), ("a", KEY)])
        server.send_data(number, KEY, end_stream=number == 5)
    server.send_headers(1, [("a", KEY)], end_stream=True)
    server.reset_stream(3)
    server.close_connection()
    return requests, server.data_to_send()


@pytest.mark.parametrize("origin_speaks", ["http/1.1", "h2"])
@pytest.mark.parametrize("client_speaks", ["http/1.1", "h2"])
def test_the_gate_outlives_damaged_conversations(lab, keyweir, client_speaks, origin_speaks):
    keyweir.env["TOKEN"] = KEY.decode()
    box = keyweir.start(
        allow=[NAME, {"git": f"{NAME}/r", "push": ["a"]}],
        block=[f"{NAME}/admin"],
        secrets=[
            {"name": "TOKEN", "hosts": [NAME], "in": ["header:Authorization", "query:k", "form:f"]}
        ],
    )
    http2_requests, http2_replies = http2_conversation(box.env["TOKEN"])
    requests = [http2_requests] if client_speaks == "h2" else http1_requests(box.env["TOKEN"])
    replies = [http2_replies] if origin_speaks == "h2" else HTTP1_REPLIES
    rng, origin_rng = random.Random(1), random.Random(2)

    def serve(sock):
        sock.recv(65536)
        sock.sendall(damaged(origin_rng.choice(replies), origin_rng))

    lab.site(NAME).tls(serve, alpn=[origin_speaks])
    box.resolve(NAME)
    gate, received = psutil.Process(box.gate_pid), b""
    descriptors = gate.num_fds()
    for count in itertools.count():
        # On a busy machine it takes more rounds until a whole reply has come back in time.
        if count >= ROUNDS and b"*" * len(KEY) in received:
            break
        with box.tls(NAME, alpn=[client_speaks]) as sock, contextlib.suppress(OSError):
            sock.sendall(damaged(rng.choice(requests), rng))
            sock.settimeout(rng.choice([0.001, 0.02, 0.02]))
            while data := sock.recv(65536):
                received += data
            sock.shutdown(socket.SHUT_RDWR)
    assert KEY not in received
    wait_for(lambda: gate.num_fds() == descriptors, "every connection to be freed")
    wait_for(lambda: len(box.log.find("close")) >= ROUNDS, "every connection to be recorded")
