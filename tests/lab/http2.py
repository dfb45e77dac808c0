"""Either end of HTTP/2, frame by frame, with no check on what it sends."""
import collections
import dataclasses

import h2.config
import h2.connection
import h2.events as events


@dataclasses.dataclass
class Message:
    headers: dict = None
    body: bytes = b""
    trailers: dict = None
    ended: bool = False
    reset: int = None


class Http2:
    def __init__(self, sock, authority=None):
        """A client if `authority` is given."""
        self.sock, self.authority = sock, authority
        self.connection = h2.connection.H2Connection(
            h2.config.H2Configuration(
                client_side=bool(authority),
                header_encoding="utf-8",
                validate_outbound_headers=False,
                normalize_outbound_headers=False,
            )
        )
        self.messages = collections.defaultdict(Message)
        self.stalled = set()
        self.connection.initiate_connection()
        self.connection.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        self.sock.sendall(self.connection.data_to_send())

    def request(self, path="/", *fields, method="GET", end=True, authority=None):
        number = self.connection.get_next_available_stream_id()
        self.send_headers(
            number,
            [
                (":method", method),
                (":scheme", "https"),
                (":path", path),
                (":authority", authority or self.authority),
                *fields,
            ],
            end,
        )
        return number

    def send_headers(self, number, fields, end=False):
        self.connection.send_headers(number, fields, end_stream=end)
        self.flush()

    def send_body(self, number, data, end=False):
        for at in range(0, len(data), 16384):
            self.until(lambda: self.connection.local_flow_control_window(number) >= 16384)
            self.connection.send_data(number, data[at : at + 16384])
            self.flush()
        if end:
            self.connection.end_stream(number)
            self.flush()

    def _note(self, event):
        message = self.messages[event.stream_id]
        if isinstance(event, (events.RequestReceived, events.ResponseReceived)):
            message.headers = dict(event.headers)
        elif isinstance(event, events.TrailersReceived):
            message.trailers = dict(event.headers)
        elif isinstance(event, events.DataReceived):
            message.body += event.data
            if event.stream_id not in self.stalled:
                self.connection.acknowledge_received_data(len(event.data), event.stream_id)
        elif isinstance(event, events.StreamEnded):
            message.ended = True
        elif isinstance(event, events.StreamReset):
            message.reset = int(event.error_code)

    def until(self, condition):
        while not condition():
            if not (data := self.sock.recv(1 << 20)):
                raise ConnectionError("the peer closed the connection")
            for event in self.connection.receive_data(data):
                if getattr(event, "stream_id", 0):
                    self._note(event)
            self.flush()

    def head(self, number):
        self.until(lambda: self.messages[number].headers)
        return self.messages[number]

    def whole(self, number):
        message = self.messages[number]
        self.until(lambda: message.ended or message.reset is not None)
        return message
