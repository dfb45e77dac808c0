"""Sandboxfiles, host configurations, peers' files and logs, with the manual's examples."""
import json
import pathlib
import re

TOP = pathlib.Path(__file__).parents[3]
MANUAL = "".join(path.read_text() for path in sorted(TOP.glob("docs/*.md")))

YAML = [
    *(text.encode() for text in re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)),
    "x-a: &a {allow: [a.x, 'udp://[::1]:1-9', 'HTTPS://B.x./p*']}\n"
    "sandboxes:\n  one: {network: {<<: *a, mode: observe, inspect: all}, ports: ['1:2']}\n"
    "  two:\n    command: |\n      a b\n    memory: 1Gi\n    timeout: 1h30m\n    hide: ~/a\n",
    "sandboxes: {a: {network: {block: [{host: '*.x', except: a.x}], passthrough: b.x}}}".encode(
        "utf-16"
    ),
    "audit: {retain: 30d, sinks: ['syslog+tls://a.x:1', 'https://b.x/v1/logs']}",
    "meta: {}\nsandboxes:\n  a: {image: a, volumes: ['.:/j'], ports: ['80:80'], envs: [A=b],\n"
    "    scripts: {start: go}, scope: any, memory: 768, depends_on: [b]}\n",
    "image: a\nmemory: 1.5G\nmax_duration: '90'\nmounts: ['.:/a:ro']\ncmd: [a]\n"
    "network: {allow: ['*.a.x:tcp:443', '10.1.0.0/16:udp:1-5'], deny: [b.a.x], policy: open}\n"
    "secrets: {K: {value: '${K}', allow: [c.a.x], inject: [headers, query_params]}}\n",
    '{"defaultAction": "allow", "egress": [{"action": "allow", "target": "a.x"},'
    '{"action": "deny", "target": "*.x"}, {"action": "deny", "target": "10.0.0.0/8"}]}',
]
YAML_WORDS = [
    *(f"{key}: " for key in sorted({*re.findall(r"^\| `([a-z_]+)`", MANUAL, re.MULTILINE)})),
    *["&a ", "*a", "<<: ", "!!str ", "---\n", "? ", "preset:", "tcp://", "xn--", "\\0", "~"],
]


def record(event, **fields):
    """The fuzzer adds `prev`."""
    start = {"v": 1, "seq": 1, "time": "2026-01-02T03:04:05.678Z", "sandbox": "a", "run": "r"}
    return json.dumps({**start, "event": event, **fields}, separators=(",", ":"))[:-1] + "#\n"


def real(numbers):
    return "".join(f"={number:c}\n" for number in numbers)


START = record("start", node="n", user="u", labels={"team": "a"}, argv=["a", "=b"], policy="p")
PLACE = {"conn": 1, "host": "api.example.com", "ip": "192.0.2.1", "port": 443, "proto": "tcp"}
TOTALS = {"sent": 1, "received": 2, "ms": 3, "inspected": True}
ALLOWED = {"verdict": "allow", "rule": "*.example.com"}
RECORDS = [
    record("dns", **ALLOWED, host="a.example.com", qtype="A", answers=["192.0.2.1"]),
    record("connect", **ALLOWED, **PLACE) + record("close", **PLACE, **TOTALS),
    record("connect", verdict="observe", reason="<\x1b>", ip="2001:db8::1", port=22, proto="udp"),
    record("http", **ALLOWED, **PLACE, **TOTALS, method="GET", path="/v1/a?b", secrets=["K"]),
    record("http", **ALLOWED, **PLACE, method="POST", path="/a/b.git/git-upload-pack", status=200),
    record("packet", verdict="deny", ip="192.0.2.1", proto="icmp", count=9),
    record("finding", **PLACE, kind="secret_misuse", severity="high", refs=[1], secrets=["K"]),
    record("llm", **PLACE, model="m", input_tokens=5, output_tokens=6, tools=["t"], estimated=True),
    record("exec", argv=["a"], cwd="/", exit=0, ms=1, reported_by="guest"),
    record("file", direction="in", path="/a", host_path="/b", sha256="0", files=1, sent=1),
    record("secret", secrets=["K"], reason="revoked") + record("policy", verdict="deny"),
    record("stop", exit=1) + record("seal", final=True, key="0" * 64, signature="0" * 128),
]
LOGS = [
    *(START + text for text in RECORDS),
    *map(real, [range(8), range(4), range(3), range(4, 8), [0, 2, 1, 3], [0, 1, 1, 2, 3]]),
    "=\0\n=\1\x28x#\n=\2#\n=\3#\n",
    real([0, 1]) + '{"v":1,"se',
]
LOG_WORDS = [
    *sorted({*re.findall(r'"[a-z_0-9]+":', START + "".join(RECORDS))}),
    *["#\n", "\\u0000", "\\n", "</script>", "9223372036854775807", "-1", "null", "[]", "\r"],
]

FUZZERS = {"sandboxfile": (YAML, YAML_WORDS), "audit": (LOGS, LOG_WORDS)}
