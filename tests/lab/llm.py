"""Calls to models and their replies, in each provider's format, for the test_llm_*.py files."""
import json
import socket
import struct

from .waiting import wait_for

PRIVATE = "canary-private-words"
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
COMPLETIONS = "/v1/completions"
GEMINI = "/v1beta/models/asked"
VERTEX = "/v1/projects/p/locations/l/publishers"
ASK = {"model": "asked", "max_tokens": 500, "messages": [{"role": "user", "content": PRIVATE}]}


def events(*items):
    return [f"data: {json.dumps(item)}\n\n".encode() for item in items]


# Each reply stands for 100 tokens in, 60 of them cached, and 40 out, 30 of them reasoning.
CHAT_CALL = {"tool_calls": [{"function": {"name": "run", "arguments": PRIVATE}}]}
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 40,
    "total_tokens": 140,
    "prompt_tokens_details": {"cached_tokens": 60},
    "completion_tokens_details": {"reasoning_tokens": 30},
}
CHAT_REPLY = {"model": "m-1", "choices": [{"message": CHAT_CALL}], "usage": CHAT_USAGE}
CHAT_EVENTS = events(
    {"model": "m-1", "choices": [{"delta": CHAT_CALL}], "usage": None},
    {"model": "m-1", "choices": [], "usage": CHAT_USAGE},
) + [b"data: [DONE]\n\n"]
ITEM = {"type": "function_call", "name": "run", "arguments": PRIVATE}
RESPONSE = {
    "model": "m-1",
    "tools": [{"type": "function", "name": "offered"}],
    "output": [ITEM],
    "usage": {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens": 40,
        "output_tokens_details": {"reasoning_tokens": 30},
        "total_tokens": 140,
    },
}
RESPONSE_EVENTS = [
    {"type": "response.created", "response": {**RESPONSE, "output": [], "usage": None}},
    {"type": "response.output_item.added", "item": ITEM},
    {"type": "response.completed", "response": RESPONSE},
]
BLOCK = {"type": "tool_use", "name": "run", "input": {"name": PRIVATE}}
INPUT = {"input_tokens": 15, "cache_creation_input_tokens": 25, "cache_read_input_tokens": 60}
MESSAGE = {"model": "m-1", "content": [BLOCK], "usage": {**INPUT, "output_tokens": 40}}
MESSAGE_EVENTS = events(
    {"type": "message_start", "message": {"model": "m-1", "usage": {**INPUT, "output_tokens": 1}}},
    {"type": "content_block_start", "content_block": BLOCK},
    {"type": "message_delta", "usage": {"input_tokens": 15, "output_tokens": 40}},
    {"type": "message_stop"},
)
STEPS = [{"type": "compaction", "input_tokens": 90, "output_tokens": 35}]
LAST_STEP = {"input_tokens": 10, "output_tokens": 5}
COMPACTED = {**MESSAGE, "usage": {**LAST_STEP, "iterations": STEPS + [LAST_STEP]}}
CANDIDATES = [
    {
        "candidates": [{"content": {"parts": [{"text": PRIVATE}]}}],
        "usageMetadata": {"promptTokenCount": 100, "totalTokenCount": 101},
    },
    {
        "candidates": [{"content": {"parts": [{"functionCall": {"name": "run", "args": {}}}]}}],
        "modelVersion": "m-1",
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 30,
            "totalTokenCount": 140,
        },
    },
]
REPORTED = {"model": "m-1", "input_tokens": 100, "output_tokens": 40, "tools": ["run"]}


def openai_origin(lab):
    """The lab's api.openai.com, which answers CHAT with CHAT_REPLY."""
    origin = lab.origin("api.openai.com")
    serve(origin, CHAT, CHAT_REPLY)
    return origin


def serve(origin, path, reply, **options):
    """Answers requests for `path` with `reply`. A list is sent in pieces."""
    origin.routes[path] = lambda exchange, _: exchange.reply(
        iter(reply) if isinstance(reply, list) else reply, **options
    )


def serve_slowly(origin, path, pieces):
    """Waits after each piece for `origin.proceed.release()`."""

    def one_by_one():
        for piece in pieces:
            yield piece
            origin.proceed.acquire(timeout=20)

    origin.routes[path] = lambda exchange, _: exchange.reply(one_by_one())


def with_budget(keyweir, origin, tokens=200):
    """Starts a sandbox that may spend `tokens` at `origin`."""
    return keyweir.start(allow=[origin.name], limits={"tokens": tokens})


def call(box, origin, path=CHAT, body=ASK, headers=None):
    body = json.dumps(body) if isinstance(body, dict) else body
    return box.request(origin.url + path, "POST", body, headers)


def begin_call(box, origin, path, first_piece, body=ASK):
    """Returns the connection and its response, once the first piece has arrived."""
    connection = box.http(origin.name)
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    assert response.read(len(first_piece)) == first_piece
    return connection, response


def hang_up(sock):
    """Closes the connection with a reset."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def records(box, count):
    """The log's `llm` records, once there are `count` of them."""
    wait_for(lambda: len(box.log.find("llm")) == count, lambda: box.log.text)
    return box.log.find("llm")
