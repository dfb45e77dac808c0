"""Mock model APIs that lead a real coding agent through the steps in task.py.

    api = Anthropic(lab, accepts={"sk-ant-real"}.__contains__)
    ...
    task.assert_done(keyweir.folder, api)

Each reads from the conversation how far the agent has come, so several agents can share one.
"""
import json
import re
import subprocess
import urllib.parse

import wsproto
import wsproto.events

from . import task


def _named_events(items):
    return (f"event: {item['type']}\ndata: {json.dumps(item)}\n\n".encode() for item in items)


def _stream(exchange, events):
    exchange.reply(events, headers={"Content-Type": "text/event-stream"})


def _decoded(request):
    """Codex compresses its calls after a login."""
    if request.headers["Content-Encoding"] != "zstd":
        return request.body
    return subprocess.run(["zstd", "-d"], input=request.body, capture_output=True).stdout


class Model:
    """
    origin       the lab's origin, to which a test can add routes; an unknown route gets 404
    accepts      `function(credential)`, asked at each call; 401 if it says no
    steps        what the agent is asked to do: "read", "edit", or a line for its shell
    before_step  `function(number)`, called before each step is asked for, and before the last words
    credentials  each one that was accepted, in order
    heard        the text of each request
    results      what the agent's tools answered, by the step's number
    """

    HOST = REFUSAL = None

    def __init__(self, lab, accepts, origin=None):
        self.origin = origin or lab.origin(self.HOST)
        self.origin.fallback = lambda exchange, _: exchange.reply({}, status=404)
        self.accepts = accepts
        self.steps = list(task.STEPS)
        self.before_step = lambda number: None
        self.credentials, self.results, self.heard = [], {}, []

    @staticmethod
    def _credential(request):
        headers = request.headers
        key = headers["X-Api-Key"] or headers["X-Goog-Api-Key"]
        return key or headers.get("Authorization", "").removeprefix("Bearer ")

    def guarded(self, handler):
        """`handler`, as a route that needs a valid credential."""

        def route(exchange, request):
            credential = self._credential(request)
            if not self.accepts(credential):
                return exchange.reply(self.REFUSAL, status=401)
            self.credentials.append(credential)
            self.heard.append(_decoded(request).decode())
            handler(exchange, request)

        return route

    def _next(self, results, tools):
        """The next step's number and its call. No call means that it is time for words."""
        self.results.update(results)
        number = max(results, default=-1) + 1
        # Agents also ask, without their tools, for titles and the like.
        if not task.call_for("true", tools):
            return number, None
        self.before_step(number)
        return number, task.call_for(self.steps[number], tools) if self.steps[number:] else None


def _step_number(call_id):
    return int(call_id.rpartition("_")[2])


class Anthropic(Model):
    """The Messages API."""

    HOST = "api.anthropic.com"
    REFUSAL = {"type": "error", "error": {"type": "authentication_error", "message": "invalid"}}

    def __init__(self, lab, accepts, origin=None):
        super().__init__(lab, accepts, origin)
        self.origin.routes["/v1/messages"] = self.guarded(self._answer)
        self.origin.routes["/api/hello"] = lambda exchange, _: exchange.reply({"message": "hello"})

    def _answer(self, exchange, request):
        asked = json.loads(request.body)
        results = {
            _step_number(block["tool_use_id"]): json.dumps(block.get("content"))
            for message in asked["messages"]
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "tool_result"
        }
        number, call = self._next(results, [tool["name"] for tool in asked.get("tools", [])])
        if call:
            empty = {"type": "tool_use", "id": f"toolu_{number}", "name": call.tool, "input": {}}
            block = {**empty, "input": call.arguments}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            empty, block = {"type": "text", "text": ""}, {"type": "text", "text": task.DONE}
            delta = {"type": "text_delta", "text": task.DONE}
        end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
        usage = {"input_tokens": 100, "output_tokens": 40}
        message = {
            "id": f"msg_{len(self.credentials)}",
            "type": "message",
            "role": "assistant",
            "model": asked["model"],
            "usage": usage,
        }
        if not asked.get("stream"):
            return exchange.reply({**message, "content": [block], **end})
        events = [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]
        _stream(exchange, _named_events(events))


def _tool_names(holders):
    """Tools are listed in a call, in items of its input, and in namespaces within those."""
    for holder in holders:
        for tool in holder.get("tools", []):
            yield tool.get("name")
            yield from _tool_names([tool])


class OpenAI(Model):
    """The Responses API, over server-sent events and, unless `websocket` is unset, a WebSocket."""

    HOST, PATH = "api.openai.com", "/v1/responses"
    REFUSAL = {"error": {"type": "invalid_request_error", "code": "invalid_api_key", "message": ""}}
    USAGE = {"input_tokens": 100, "output_tokens": 40, "total_tokens": 140}

    def __init__(self, lab, accepts, origin=None):
        super().__init__(lab, accepts, origin)
        self.websocket = True
        self.origin.routes[self.PATH] = self.guarded(self._answer)
        self._tools = {}  # by response, since a call that continues one need not repeat them

    def _answer(self, exchange, request):
        if request.method == "POST":
            _stream(exchange, _named_events(self._events(json.loads(_decoded(request)))))
        elif self.websocket:
            self._converse(exchange, request)
        else:
            exchange.reply(status=426)

    def _converse(self, exchange, request):
        """Ends the connection, as the service may, when its credential is no longer valid."""
        peer, text = wsproto.WSConnection(wsproto.ConnectionType.SERVER), ""
        fields = [(name.encode(), value.encode()) for name, value in request.headers.items()]
        peer.initiate_upgrade_connection(fields, request.path)
        exchange.close_connection = True

        def send(event):
            exchange.wfile.write(peer.send(event))

        while True:
            for event in peer.events():
                if isinstance(event, wsproto.events.Request):
                    send(wsproto.events.AcceptConnection())
                elif isinstance(event, wsproto.events.Ping):
                    send(event.response())
                elif isinstance(event, wsproto.events.CloseConnection):
                    return
                elif isinstance(event, wsproto.events.TextMessage):
                    text += event.data
                    if not event.message_finished:
                        continue
                    if not self.accepts(self._credential(request)):
                        return send(wsproto.events.CloseConnection(1000))
                    for item in self._events(json.loads(text)):
                        send(wsproto.events.TextMessage(json.dumps(item)))
                    text = ""
            peer.receive_data(exchange.rfile.read1(1 << 16) or None)

    def _item(self, asked, tools):
        results = {
            _step_number(item["call_id"]): json.dumps(item["output"])
            for item in asked["input"]
            if item.get("type", "").endswith("_call_output")
        }
        number, call = self._next(results, tools)
        if not call:
            content = [{"type": "output_text", "text": task.DONE, "annotations": []}]
            return {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        item = {"id": f"fc_{number}", "call_id": f"call_{number}", "name": call.tool}
        if isinstance(call.arguments, str):
            return {**item, "type": "custom_tool_call", "input": call.arguments}
        return {**item, "type": "function_call", "arguments": json.dumps(call.arguments)}

    def _events(self, asked):
        self.heard.append(json.dumps(asked))
        response = {"id": f"resp_{len(self._tools)}", "model": asked["model"], "created_at": 1}
        tools = [*_tool_names([asked, *asked["input"]])]
        tools += self._tools.get(asked.get("previous_response_id"), [])
        self._tools[response["id"]] = tools
        yield {"type": "response.created", "response": response}
        # Codex warms the connection up with a call that generates nothing.
        output = [self._item(asked, tools)] if asked.get("generate", True) else []
        for item in output:
            place = {"output_index": 0, "item": {**item, "status": "completed"}}
            yield {"type": "response.output_item.added", **place}
            if item["type"] == "message":
                text = {"item_id": item["id"], "delta": task.DONE}
                yield {"type": "response.output_text.delta", **text}
            yield {"type": "response.output_item.done", **place}
        finished = {**response, "output": output, "usage": self.USAGE}
        yield {"type": "response.completed", "response": finished}


class ChatGPT(OpenAI):
    """The same API where Codex calls it after a login."""

    HOST, PATH = "chatgpt.com", "/backend-api/codex/responses"
    REFUSAL = {"error": {"type": "invalid_request_error", "code": "token_expired", "message": ""}}


class Gemini(Model):
    HOST = "generativelanguage.googleapis.com"
    REFUSAL = {"error": {"code": 401, "status": "UNAUTHENTICATED", "message": "invalid"}}
    ROUTE = re.compile(r"/v1beta/models/([^:]+):(streamG|g)enerateContent")
    # Gemini CLI first has a small model rate the task, to choose the model that does it.
    EASY_TASK = {"complexity_reasoning": "One line.", "complexity_score": 1}

    def __init__(self, lab, accepts, origin=None):
        super().__init__(lab, accepts, origin)
        self.origin.fallback = self.guarded(self._answer)

    _unwrap = _wrap = staticmethod(lambda message: message)

    def _answer(self, exchange, request):
        if not (route := self.ROUTE.fullmatch(urllib.parse.urlsplit(request.path).path)):
            return exchange.reply({}, status=404)
        asked = self._unwrap(json.loads(request.body))
        parts = [part for content in asked["contents"] for part in content["parts"]]
        answers = [json.dumps(p["functionResponse"]) for p in parts if "functionResponse" in p]
        groups = [tool.get("functionDeclarations", []) for tool in asked.get("tools", [])]
        tools = [function["name"] for group in groups for function in group]
        _, call = self._next(dict(enumerate(answers)), tools)
        if call:
            part = {"functionCall": {"name": call.tool, "args": call.arguments}}
        elif "responseJsonSchema" in asked.get("generationConfig", {}):
            part = {"text": json.dumps(self.EASY_TASK)}
        else:
            part = {"text": task.DONE}
        reply = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "modelVersion": route[1],
            "usageMetadata": {
                "promptTokenCount": 100,
                "candidatesTokenCount": 40,
                "totalTokenCount": 140,
            },
        }
        reply = self._wrap(reply)
        if route[2] == "g":
            return exchange.reply(reply)
        _stream(exchange, iter([f"data: {json.dumps(reply)}\r\n\r\n".encode()]))


class CodeAssist(Gemini):
    """The same API, inside an envelope, where Gemini CLI calls it after a login."""

    HOST = "cloudcode-pa.googleapis.com"
    ROUTE = re.compile(r"/(v1internal):(streamG|g)enerateContent")
    _unwrap = staticmethod(lambda message: message["request"])
    _wrap = staticmethod(lambda message: {"response": message})

    def __init__(self, lab, accepts, origin=None):
        super().__init__(lab, accepts, origin)
        user = {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project-1"}
        self.origin.routes["/v1internal:loadCodeAssist"] = self.guarded(lambda e, _: e.reply(user))
