"""Sees every packet that enters a namespace, whether or not anything listens for it."""
import collections
import socket

Packet = collections.namedtuple("Packet", "proto address port")
ETH_P_ALL = 3
PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}


def _parse(data):
    if data[0] >> 4 == 4:
        number, payload = data[9], data[(data[0] & 15) * 4 :]
        address = socket.inet_ntop(socket.AF_INET, data[16:20])
    else:
        number, payload = data[6], data[40:]
        address = socket.inet_ntop(socket.AF_INET6, data[24:40])
    port = int.from_bytes(payload[2:4], "big") if number in (6, 17) else None
    return Packet(PROTOCOLS.get(number, number), address, port)


class Witness:
    def __init__(self, namespace, device):
        self._seen = []
        self._socket = namespace.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self._socket.bind((device, ETH_P_ALL))
        self._socket.setblocking(False)

    @property
    def packets(self):
        """Protocol and destination of what has come in so far."""
        while True:
            try:
                data, (_, _, direction, *_) = self._socket.recvfrom(128)
            except BlockingIOError:
                return list(self._seen)
            if direction != socket.PACKET_OUTGOING:
                self._seen.append(_parse(data))

    def close(self):
        self._socket.close()
