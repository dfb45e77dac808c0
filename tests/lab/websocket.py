"""Both ends of a WebSocket's opening handshake. The frames that follow are the test's own."""

ACCEPT = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
COMPRESSION = "Sec-WebSocket-Extensions: permessage-deflate\r\n"


def send_upgrade(box, origin, path="/", *, offer_compression=False):
    """Asks `origin` for a WebSocket from inside `box`. The reply is still to be read."""
    sock = box.tls(origin.name)
    sock.sendall(
        f"GET {path} HTTP/1.1\r\nHost: {origin.name}\r\nConnection: Upgrade\r\n"
        f"Upgrade: websocket\r\n{COMPRESSION if offer_compression else ''}\r\n".encode()
    )
    return sock


def connect_to_recorder(box, origin, *, offer_compression=False):
    """Returns an open WebSocket to `origin`, and a list of the bytes that arrive there."""
    arrived = []

    def record(exchange, _):
        exchange.wfile.write(ACCEPT)
        exchange.close_connection = True
        while piece := exchange.rfile.read1(4096):
            arrived.append(piece)

    origin.routes["/"] = record
    sock = send_upgrade(box, origin, offer_compression=offer_compression)
    assert sock.recv(4096).startswith(b"HTTP/1.1 101")
    return sock, arrived
