"""A WebSocket echo server, and its client: websocket_peer.py serve ADDRESS PEM | call HOST."""
import asyncio
import ssl
import sys

import websockets


async def echo(socket):
    async for message in socket:
        await socket.send(message)


async def serve(address, pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    await (await websockets.serve(echo, address, 443, ssl=context)).serve_forever()


async def call(host):
    async with websockets.connect(f"wss://{host}/") as socket:
        await (await socket.ping())
        for message in "hello", bytes(500_000):
            await socket.send(message)
            print(await socket.recv() == message)
    print(socket.close_code)


if __name__ == "__main__":
    asyncio.run({"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:]))
