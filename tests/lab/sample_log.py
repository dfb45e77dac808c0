"""Made-up audit logs of any size, chained but not sealed: the same for the same seed.

    python3 -m lab.sample_log COUNT FILE [--seed N]
"""
import argparse
import datetime
import hashlib
import itertools
import json
import random

BEGINNING = datetime.datetime(2026, 3, 9, 14, 0, tzinfo=datetime.timezone.utc)
SANDBOXES = ["coding-agent", "code-review", "data-analyst"]
PROVIDERS = [
    ("api.openai.com", "/v1/responses", "OPENAI_API_KEY", ["gpt-4.1", "gpt-4.1-mini"]),
    ("api.anthropic.com", "/v1/messages", "ANTHROPIC_API_KEY", ["claude-sonnet-4-5"]),
]
TOOLS = ["shell", "read_file", "apply_patch", "search"]
PACKAGES = ["requests", "numpy", "flask", "pytest", "pandas", "rich", "httpx", "pyyaml"]
REGISTRIES = ["pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "deb.debian.org"]
STRANGERS = ["telemetry.example.com", "paste.example.net", "updates.example.org"]
COMMANDS = [["git", "status"], ["pytest", "-q"], ["rg", "-n", "def main"], ["make", "-j2"]]
UNLISTED = {"verdict": "deny", "reason": "no rule allows this name"}


def write_records(path, records):
    """Writes the records as they are, each with the hash of the line before."""
    previous = "0" * 64
    with open(path, "w", encoding="ascii") as file:
        for record in records:
            line = json.dumps({**record, "prev": previous}, separators=(",", ":"))
            previous = hashlib.sha256(line.encode()).hexdigest()
            file.write(line + "\n")
    return path


class Run:
    """Makes one run's records. Each activity yields those that it would cause."""

    def __init__(self, run, sandbox="test", time=BEGINNING, chance=None):
        self.identity = {"sandbox": sandbox, "run": run}
        self.time = time
        self.chance = chance or random.Random(0)
        self.seq = 0
        self._conns = itertools.count(1)

    def record(self, event, after_ms=1, **fields):
        self.seq += 1
        self.time += datetime.timedelta(milliseconds=after_ms)
        time = self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {"v": 1, "seq": self.seq, "time": time, **self.identity, "event": event, **fields}

    def start(self):
        policy = "sha256:" + hashlib.sha256(self.identity["sandbox"].encode()).hexdigest()
        context = {"node": "build-1", "user": "ci", "labels": {"team": "platform"}}
        return self.record("start", **context, policy=policy, argv=["agent", "--task", "task.md"])

    def _size(self, typical):
        return int(typical * self.chance.lognormvariate(0, 1))

    def _connection(self, host, exchanges, secret_use=None):
        """`exchanges(place)` yields the records between `connect` and `close`."""
        ip = f"198.51.100.{1 + sum(host.encode()) % 250}"
        allowed = {"verdict": "allow", "rule": host}
        conn = next(self._conns)
        place = {"conn": conn, "host": host, "ip": ip, "port": 443, "proto": "tcp"}
        yield self.record("dns", **allowed, host=host, qtype="A", answers=[ip])
        began = self.time
        if secret_use:
            yield self.record("secret", verdict="allow", **place, **secret_use)
        yield self.record("connect", **allowed, **place, inspected=False)
        totals = {"sent": 700, "received": 4200}
        for record in exchanges(place):
            totals = {key: total + record.get(key, 0) for key, total in totals.items()}
            yield record
        ms = (self.time - began) // datetime.timedelta(milliseconds=1)
        yield self.record("close", **place, inspected=True, **totals, ms=ms)

    def _request(self, place, ms, **fields):
        fields = {"verdict": "allow", "rule": place["host"], "status": 200, **fields}
        return self.record("http", ms, **place, inspected=True, **fields, ms=ms)

    def ask_model(self):
        host, path, secret, models = self.chance.choice(PROVIDERS)
        call = {"method": "POST", "path": path, "secrets": [secret]}

        def exchanges(place):
            for _ in range(self.chance.randint(1, 3)):
                asked, answered = self._size(4000), self._size(300)
                sizes = {"sent": asked * 4, "received": answered * 30}
                yield self._request(place, self._size(900), **call, **sizes)
                tools = self.chance.sample(TOOLS, self.chance.randint(0, 2))
                yield self.record(
                    "llm",
                    conn=place["conn"],
                    host=host,
                    path=path,
                    model=self.chance.choice(models),
                    input_tokens=asked,
                    output_tokens=answered,
                    **({"tools": tools} if tools else {}),
                )

        return self._connection(host, exchanges, call)

    def download(self):
        def exchanges(place):
            for package in self.chance.sample(PACKAGES, self.chance.randint(1, 6)):
                fields = {"path": f"/packages/{package}", "sent": 0, "received": self._size(90000)}
                yield self._request(place, self._size(40), method="GET", **fields)

        return self._connection(self.chance.choice(REGISTRIES), exchanges)

    def run_command(self):
        ms, status = self._size(200), int(self.chance.random() < 0.15)
        task = {"argv": self.chance.choice(COMMANDS), "cwd": "/workspace", "exit": status}
        yield self.record("exec", ms, reported_by="guest", **task, ms=ms)

    def copy_out(self):
        ends = {"direction": "out", "path": "/workspace/out.patch", "host_path": "out.patch"}
        digest = self.chance.randbytes(32).hex()
        yield self.record("file", **ends, sha256=digest, sent=self._size(9000), files=1)

    def try_stranger(self):
        yield self.record("dns", **UNLISTED, host=self.chance.choice(STRANGERS), qtype="A")

    def tunnel(self):
        first = self.seq + 1
        for _ in range(20):
            host = f"{self.chance.randbytes(16).hex()}.t.example.net"
            yield self.record("dns", 15, **UNLISTED, host=host, qtype="TXT")
        yield self.record(
            "finding",
            kind="dns_tunnel",
            severity="high",
            reason="many long names under one domain",
            host="t.example.net",
            refs=list(range(first, first + 5)),
        )

    def scan(self):
        first = self.seq + 1
        refusal = {"verdict": "deny", "reason": "no rule allows this address", "ip": "203.0.113.9"}
        for port in range(20, 32):
            yield self.record("packet", **refusal, port=port, proto="tcp")
        yield self.record("packet", 900, **refusal, port=22, proto="tcp", count=40)
        refs = list(range(first, first + 5))
        yield self.record("finding", kind="scan", severity="medium", reason="many ports", refs=refs)

    def activities(self):
        weights = {
            self.ask_model: 300,
            self.download: 120,
            self.run_command: 400,
            self.try_stranger: 60,
            self.copy_out: 10,
            self.tunnel: 1,
            self.scan: 1,
        }
        while True:
            self.time += datetime.timedelta(milliseconds=self._size(300))
            yield from self.chance.choices(list(weights), list(weights.values()))[0]()


def sample_records(count, seed=0, run_length=5000):
    """Exactly `count` records, in runs that follow one another."""
    chance, time = random.Random(seed), BEGINNING
    for written in range(0, count, run_length):
        length = min(run_length, count - written)
        sandbox = chance.choice(SANDBOXES)
        run = Run(f"{sandbox}-{chance.randbytes(6).hex()}", sandbox, time, chance)
        yield run.start()
        if length > 1:
            yield from itertools.islice(run.activities(), length - 2)
            yield run.record("stop", exit=0)
        time = run.time + datetime.timedelta(seconds=chance.randint(10, 600))


def write_sample_log(path, count, seed=0, run_length=5000):
    return write_records(path, sample_records(count, seed, run_length))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("file")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    write_sample_log(options.file, options.count, options.seed)
