"""Takes the place of keyweir-gate, as one that a sandbox has taken over.

Once it has its policy it sends netd the messages in the file `requests` beside it, and then obeys.
"""
import pathlib
import socket
import struct
import sys

RESOLVE, DIAL, DONE, POLICY, STOP = 1, 2, 8, 12, 16


def frame(kind, number, body=b""):
    return struct.pack(">IBBI", 5 + len(body), 0, kind, number) + body


def resolve(number, name):
    return frame(RESOLVE, number, name.encode() + b"\0\0\1\0")


def dial(number, name="", ipv4=None, port=443, udp=False):
    address = bytes(10) + b"\xff\xff" + socket.inet_aton(ipv4) if ipv4 else bytes(16)
    body = struct.pack(">Q", number) + name.encode() + b"\0" + address
    return frame(DIAL, number, body + struct.pack(">H???16x", port, udp, False, False))


def main():
    channel = socket.socket(fileno=3)
    channel.setblocking(True)
    orders = channel.makefile("rb")
    while header := orders.read(10):
        length, _, kind, number = struct.unpack(">IBBI", header)
        orders.read(length - 5)
        if kind in (POLICY, STOP):
            channel.sendall(frame(DONE, number))
        if kind == POLICY:
            channel.sendall(pathlib.Path(sys.argv[0]).with_name("requests").read_bytes())


if __name__ == "__main__":
    main()
