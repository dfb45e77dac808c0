"""A gRPC service on raw bytes, and its client: grpc_peer.py serve ADDRESS PEM | call HOST."""
import concurrent.futures
import os
import pathlib
import queue
import sys

import grpc


def whoami(_, context):
    context.set_trailing_metadata([("cost", "7")])
    key = dict(context.invocation_metadata())["authorization"].encode()
    return key + b" " + key[::-1]  # masking leaves the second, which shows what arrived


def shout(requests, _):
    return (request.upper() for request in requests)


def serve(address, pem):
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler(
                "lab",
                {
                    "Whoami": grpc.unary_unary_rpc_method_handler(whoami),
                    "Shout": grpc.stream_stream_rpc_method_handler(shout),
                },
            )
        ]
    )
    both = pathlib.Path(pem).read_bytes()
    server.add_secure_port(f"{address}:443", grpc.ssl_server_credentials([(both, both)]))
    server.start()
    server.wait_for_termination()


def call(host):
    channel = grpc.secure_channel(host, grpc.ssl_channel_credentials())
    reply, done = channel.unary_unary("/lab/Whoami").with_call(
        b"", metadata=[("authorization", os.environ["TOKEN"])]
    )
    print(reply.decode(), dict(done.trailing_metadata())["cost"])
    outgoing = queue.Queue()
    replies = channel.stream_stream("/lab/Shout")(iter(outgoing.get, None))
    for message in b"one", b"x" * 3_000_000:
        outgoing.put(message)
        print(next(replies) == message.upper())
    replies.cancel()
    outgoing.put(None)
    for method in "/lab/Absent", "/admin/Drop":
        print(channel.unary_unary(method).future(b"").code().name)


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
