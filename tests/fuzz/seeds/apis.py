"""Requests to the daemon and to OpenSandbox's API, and lines of the control protocol."""
import base64
import json
import re
import struct

BOX = "/v1/sandboxes/box"
VAULT = "/credential-vault"


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def ask(line, body=None):
    return f"~R{line}\n" + ("" if body is None else compact(body))


def answer(**fields):
    return "~A" + compact(fields)


def guest_sends(*pieces):
    """The stream of a copied file. A number stands for a hole of that size."""
    stream = struct.pack("<IIq", 0o100644, 0, 0)
    for piece in *pieces, b"":
        if isinstance(piece, int):
            stream += struct.pack("<IQ", 0xFFFFFFFF, piece)
        else:
            stream += struct.pack("<I", len(piece)) + piece
    return "~G" + stream.decode("latin-1")


def packed(text):
    return base64.b64encode(text.encode()).decode()


def words_of(seeds, *more):
    return sorted({*re.findall(r'"[^"]{1,24}":?', "".join(seeds)), "null", "[]", "{}", *more})


NETWORK = {"allow": ["api.example", {"host": "*.b.example", "methods": ["GET"]}]}
NEW = {"id": "new", "sandbox": {"image": "a\u2028"}, "labels": {"a": "b"}, "values": {"K": "8" * 8}}
GETS = ["/healthz", "/metrics", "/v1/sandboxes", BOX, BOX + "/secrets", BOX + "/policy"]
STATUS = {
    "id": "box",
    "state": "running",
    "link": "attach",
    "pid": 7,
    "labels": {"a": "b"},
    "secrets": [{"name": "KEY", "state": "live", "hosts": ["api.example"], "expires_in": 9}],
    "attachment": {"address": "10.0.0.2", "namespace": 1, "env": {"KEY": "placeholder"}},
    "counts": {"events": {"dns": {"allow": 1}}, "sent": 2, "received": 3},
}
ERROR = {"error": "a:1: no", "code": "not_found", "located": True, "cause_at": 5}
POLICY = {"revision": 1, "content": [packed('{"sandboxes":{"fuzz":{"network":{}}}}')]}
DAEMON = [
    *(caller + ask(f"GET {path}") for path in GETS for caller in "os"),
    "o" + ask(f"GET {BOX}/events?follow=false") + ask(f"GET {BOX}/output"),
    "o" + ask("POST /v1/sandboxes", NEW) + ask("GET /v1/sandboxes?label=a"),
    "o" + ask("POST /v1/sandboxes", {"sandbox": {}, "attach": {}}) + ask("GET /v1/openapi.json"),
    "o" + ask("POST /v1/sandboxes", {**NEW, "engine": "qemu", "disk": "d"}),
    "o" + ask("POST /v1/sandboxes", {**NEW, "attach": {"tap": "t", "owner": 1, "address": "::"}}),
    "o" + ask(f"PUT {BOX}/policy", {"revision": 1, "network": NETWORK, "secrets": []}),
    "o" + ask(f"PUT {BOX}/secrets/KEY", {"value": "a new value"}) + ask(f"DELETE {BOX}"),
    "o" + ask(f"DELETE {BOX}/secrets/K%45Y") + ask(f"POST {BOX}/secrets/KEY/renew"),
    "o~Gout\xff" + ask(f"POST {BOX}/exec", {"command": ["true"], "stdin": "a", "timeout": 1}),
    "o" + ask(f"PUT {BOX}/files?path=/a+b", "text"),
    "o" + guest_sends(b"text", 9, b"more") + ask(f"GET {BOX}/files?path=%2fa"),
    "o" + answer(exit=1, copy_failure="no_such_file") + "~Gno" + ask(f"GET {BOX}/files?path=/a"),
    f"o~XPUT {BOX}/secrets/KEY HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n"
    "\r\n~X2\r\n{}\r\n0\r\nA: b\r\n\r\nGET / HTTP/1.0\r\nAuthorization: Bearer x\r\n\r\n",
    *("o" + answer(**STATUS) + ask(f"GET {path}") for path in GETS[1:5]),
    "o" + answer(**POLICY) + ask(f"PUT {BOX}/policy", {"revision": 1, "network": NETWORK}),
    "o" + answer(**ERROR) + ask("POST /v1/sandboxes", NEW) + answer(**ERROR) + '~V"}',
    "o" + answer(notice="wait") + ask(f"POST {BOX}/exec", {"command": ["true"]}),
    'o~V"}~V\\n"}~V\\u0000"}~V',
]

WORD = packed("word")
OVERLAY = {"rules": WORD, "secrets": [{"name": "a", "placeholder": "b", "value": WORD}]}
# In the order of enum control_request_kind: each request's fields, and then what may follow it.
CALLS = {
    "launch": [{"id": WORD, "file": WORD, "labels": [WORD], "attachment": {"tap": WORD}}, ERROR],
    "status": [{}, STATUS],
    "stop": [{"version": 2}, {"version": 2}],
    "reload": [{}, {"notice": "a warning"}],
    "policy": [{}, POLICY],
    "replace": [POLICY, {"error": "old", "stale": True}],
    "set": [{"name": "KEY", "value": WORD}],
    "revoke": [{"name": "KEY"}],
    "renew": [{"name": "KEY"}],
    "exec": [
        {"argv": [WORD], "secrets": [WORD], "value": [""], "terminals": [True, False], "rows": 1},
        {"signal": 2},
        {"rows": 24, "columns": 80},
        {"stopped": True},
        {"wants_keys": True},
        {"raw_mode": True},
        {"exit": 130, "killed": True},
    ],
    "exec_as": [{"argv": [WORD]}, {"exit": 0}],
    "cp": [
        {"inward": True, "argv": [WORD, "", WORD]},
        {"capacity": 9, "writable": [WORD]},
        {"sha256": "00", "bytes": 1, "files": 1, "failure": "no"},
        {"exit": 1, "copy_failure": "is_a_folder"},
    ],
    "refusals": [{}, {"refusals": [{"text": "lookup of a.example", "advice": "none"}]}],
    "allow": [{"rules": [WORD], "save": True}, {"message": "no", "unsaved": True}],
    "add_secret": [{"name": "KEY@a.example", "value": WORD}, {"placeholder": "p"}],
    "add_ports": [{"ports": ["8080:80"]}],
    "remove_ports": [{"ports": ["8080"]}],
    "health": [{}],
    "new_logins": [{}, {"logins": []}],
    "confirm_login": [{}],
    "setup": [{}, {"note": WORD, "exports_ca": True}],
    "configure": [
        {"overlay": OVERLAY, "labels": [WORD], "resolvers": [{"address": "::1", "port": 53}]},
        {"ca_certificate": WORD},
    ],
    "start": [{}],
    "overlay": [OVERLAY],
    "abort": [{"text": "no", "code": "usage"}],
}
CONTROL = [
    chr(kind) + "".join(compact(line) + "\n" for line in [{"command": command, **fields}, *rest])
    for kind, (command, (fields, *rest)) in enumerate(CALLS.items())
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
    "api": (DAEMON, words_of(DAEMON, "~R", "~A", "HEAD", "\r\n", "%00", "after=", "\\u0000")),
    "control": (CONTROL, words_of(CONTROL, "\n", "\\u0000", "-1", "1e99")),
    "opensandbox": (EGRESS, words_of(EGRESS, "~R", "$S", "\\u0000", "*.")),
}
