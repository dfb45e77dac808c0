"""TCP and UDP servers on threads of the test's own process."""
import contextlib
import socket
import threading
import traceback

# What a test's sockets wait at most, so that a hang becomes an error.
PATIENCE = 30


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


def echo(sock):
    while data := sock.recv(65536):
        sock.sendall(data)


def greet_then_echo(sock):
    sock.sendall(b"220 lab ready\r\n")
    echo(sock)


def _shut(sock):
    with contextlib.suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


class Server:
    """Listening sockets. `errors` has what a handler raised, other than a socket's errors."""

    def __init__(self, namespace, addresses, port, kind):
        self.port = port
        self.errors = []
        self._closed = False
        self._sockets, self._accepted = [], []
        for address in addresses:
            sock = namespace.socket(family_of(address), kind)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.bind((address, port))
            if kind == socket.SOCK_STREAM:
                sock.listen(4096)
            self._sockets.append(sock)
            in_background(self._guarded, self._serve, sock)

    def _guarded(self, function, *arguments):
        try:
            function(*arguments)
        except OSError:
            pass
        except Exception:
            if not self._closed:
                self.errors.append(traceback.format_exc())

    def hang_up(self):
        """Ends the open connections, and goes on listening."""
        while self._accepted:
            _shut(self._accepted.pop())

    def close(self):
        self._closed = True
        for sock in self._sockets:
            _shut(sock)
        self.hang_up()


class TcpServer(Server):
    """Calls `handler(socket)` for each connection, after the handshake if `context` is given.

    `connections` lists the address at which each one arrived.
    """

    def __init__(self, namespace, addresses, port, handler, context=None):
        self.connections = []
        self._handler = handler
        self._context = context
        super().__init__(namespace, addresses, port, socket.SOCK_STREAM)

    def _serve(self, listener):
        with listener:
            while True:
                sock, _ = listener.accept()
                self.connections.append(sock.getsockname()[0])
                in_background(self._guarded, self._converse, sock)

    def _converse(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._context:
            sock = self._context.wrap_socket(sock, server_side=True)
        self._accepted.append(sock)
        with sock:
            self._handler(sock)


class UdpServer(Server):
    """Answers each datagram with `handler(data)`, unless that is None.

    `datagrams` lists what arrived, and `peers` from where.
    """

    def __init__(self, namespace, addresses, port, handler):
        self.datagrams, self.peers = [], []
        self._handler = handler
        super().__init__(namespace, addresses, port, socket.SOCK_DGRAM)

    def _serve(self, sock):
        with sock:
            while True:
                data, peer = sock.recvfrom(65536)
                if self._closed:
                    return
                self.datagrams.append(data)
                self.peers.append(peer)
                if (reply := self._handler(data)) is not None:
                    sock.sendto(reply, peer)
