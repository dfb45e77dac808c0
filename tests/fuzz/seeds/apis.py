"""Requests to the daemon, to a sandbox's control socket, and to OpenSandbox's API."""
import base64
import json
import re

BOX = "/v1/sandboxes/box"
VAULT = "/credential-vault"


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def ask(line, body=None):
    return f"~R{line}\n" + ("" if body is None else compact(body))


def command(verb, **fields):
    return "~C" + compact({"command": verb, **fields})


def packed(text):
    return base64.b64encode(text.encode()).decode()


def words_of(seeds, *more):
    return sorted({*re.findall(r'"[^"]{1,24}":?', "".join(seeds)), "null", "[]", "{}", *more})


NETWORK = {"allow": ["api.example", {"host": "*.b.example", "methods": ["GET"]}]}
NEW = {"id": "new", "sandbox": {"image": "a\u2028"}, "labels": {"a": "b"}, "values": {"K": "8" * 8}}
GETS = ["/healthz", "/metrics", "/v1/sandboxes", BOX, BOX + "/secrets", BOX + "/policy"]
DAEMON = [
    *(caller + ask(f"GET {path}") for path in GETS for caller in "os"),
    "o" + ask(f"GET {BOX}/events?follow=false") + ask(f"GET {BOX}/output"),
    "o" + ask("POST /v1/sandboxes", {**NEW, "engine": "qemu", "disk": "d"}),
    "o" + ask("POST /v1/sandboxes", {**NEW, "attach": {"tap": "t", "owner": 1, "address": "::"}}),
    "o" + ask(f"PUT {BOX}/policy", {"revision": 1, "network": NETWORK, "secrets": []}),
    "o" + ask(f"PUT {BOX}/secrets/KEY", {"value": "a new value"}) + ask(f"DELETE {BOX}"),
    "o" + ask(f"DELETE {BOX}/secrets/K%45Y") + ask(f"POST {BOX}/secrets/KEY/renew"),
    "o" + ask(f"POST {BOX}/exec", {"argv": ["true"], "stdin": "a", "timeout": 1}),
    "o" + ask(f"PUT {BOX}/files?path=/a+b", "text") + ask(f"GET {BOX}/files?path=%2fa"),
    f"o~XPUT {BOX}/secrets/KEY HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n"
    "\r\n~X2\r\n{}\r\n0\r\nA: b\r\n\r\nGET / HTTP/1.0\r\nAuthorization: Bearer x\r\n\r\n",
    "o" + command("status") + command("reload") + command("policy") + command("stop"),
    "o" + command("set", name="KEY", value=packed("a new value")) + command("renew", name="KEY"),
    "o" + command("replace", revision=1, content=[packed('{"sandboxes":{"fuzz":{}}}')]),
    "o" + command("revoke", name="KEY") + command("exec") + command("cp"),
]


def binding(name, auth, **match):
    return {"name": name, "match": {"hosts": ["api.example"], **match}, "auth": auth}


def rules(*texts):
    return [dict(zip(["action", "target"], text.split())) for text in texts]


ALLOW = ask("PUT /policy", {"defaultAction": "deny", "egress": rules("allow *.example")})
CREDENTIAL = {"name": "key", "source": {"value": "$S"}}
PLACES = [{"credential": "key", "placeholder": "KEY", "in": ["query", "header", "body", "path"]}]
BINDINGS = [
    binding("a", {"type": "bearer", "credential": "key"}, paths=["/a"], methods=["get"]),
    binding("b", {"type": "basic", "credential": "key"}, paths=["/b*"], schemes=["https"]),
    binding("c", {"type": "apiKey", "name": "x-key", "credential": "key"}, ports=[443]),
    binding("d", {"type": "customHeaders", "headers": [{"name": "x", "credential": "key"}]}),
    binding("e", {"type": "passthrough", "substitutions": PLACES}, hosts=["*.a.example"]),
]
CHANGE = {
    "expectedRevision": 1,
    "credentials": {"replace": [CREDENTIAL], "delete": []},
    "bindings": {"add": BINDINGS[1:2], "delete": ["a"]},
}
EGRESS = [
    ask("PATCH /policy", rules("allow a.x", "deny *.x", "allow 10.0.0.0/8", "deny 10.9.0.1"))
    + ask("DELETE /policy", ["a.x"])
    + ask("GET /policy"),
    ask("POST /policy", {"defaultAction": "allow", "egress": rules("deny ::/0", "allow *")}),
    *(
        ALLOW
        + ask(f"POST {VAULT}", {"credentials": [CREDENTIAL], "bindings": [one]})
        + ask(f"GET {VAULT}/bindings/{one['name']}")
        for one in BINDINGS
    ),
    ALLOW
    + ask(f"POST {VAULT}", {"credentials": [CREDENTIAL], "bindings": BINDINGS[:1]})
    + ask(f"PATCH {VAULT}", CHANGE)
    + ask("PUT /policy", {})
    + ask(f"GET {VAULT}/credentials")
    + ask(f"DELETE {VAULT}"),
    f"~SGET /healthz~SGET {VAULT}~SGET {VAULT}/_active",
]

FUZZERS = {
    "api": (DAEMON, words_of(DAEMON, "~R", "~C", "HEAD", "\r\n", "%00", "since=", "\\u0000")),
    "opensandbox": (EGRESS, words_of(EGRESS, "~R", "$S", "\\u0000", "*.")),
}
