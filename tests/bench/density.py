"""Many attached sandboxes at once: memory for each, and what the last costs to start."""
import argparse
import contextlib
import http.client
import os
import ssl
import statistics
import time

import dns.message
import dns.query

from lab import Keyweir, Lab
from lab.api import Daemon
from lab.namespace import Namespace

from .report import report

KEY = "sk-for-the-benchmark"
BUDGET_MIB = 5
WINDOW = 9  # starts, of which the median is taken


def make_request(attachment, origin):
    """A lookup, and a request with the placeholder, from within the sandbox's namespace."""
    authority = "".join(open(attachment["ca_file"]).read().rpartition("-----BEGIN")[1:])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    with contextlib.closing(Namespace(path=attachment["netns"])) as inside, inside.entered():
        reply = dns.query.udp(dns.message.make_query(origin.name, "A"), attachment["gateway"], 20)
        with context.wrap_socket(inside.socket(), server_hostname=origin.name) as sock:
            sock.connect((reply.answer[0][0].address, 443))
            connection = http.client.HTTPConnection(origin.name)
            connection.sock = sock
            connection.request("GET", "/", headers={"Api-Key": attachment["env"]["OPENAI_API_KEY"]})
            assert connection.getresponse().status == 200
    assert origin.requests.pop().headers["Api-Key"] == KEY


def available_mib():
    with open("/proc/meminfo") as lines:
        return next(int(line.split()[1]) for line in lines if "MemAvailable" in line) / 1024


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench density", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of requests from every sandbox")
    parser.add_argument("--sandboxes", type=int, default=500)
    options = parser.parse_args()
    with Lab() as lab, Keyweir(lab) as keyweir:
        origin, daemon = lab.origin("api.openai.com"), Daemon(keyweir)
        sandbox = {"network": {"allow": [origin.name]}, "secrets": ["OPENAI_API_KEY"]}
        body = {"sandbox": sandbox, "values": {"OPENAI_API_KEY": KEY}, "attach": {}}
        attachments, starts = [], []
        os.sync()
        before = available_mib()
        for _ in range(options.sandboxes):
            began = time.perf_counter()
            made = daemon.local("POST", "/v1/sandboxes", body, expect=201)
            starts.append((time.perf_counter() - began) * 1000)
            attachments.append(made.json["attachment"])
            make_request(attachments[-1], origin)
        for attachment in attachments * options.rounds:
            make_request(attachment, origin)
        memory = [
            sum(p.memory_full_info().pss for p in [parent, *parent.children()]) / (1 << 20)
            for parent in daemon.supervisors().values()
        ]
        taken = (before - available_mib()) / len(memory)
        began = time.perf_counter()
        listed = daemon.local("GET", "/v1/sandboxes").json["sandboxes"]
        listing = (time.perf_counter() - began) * 1000
    assert len(memory) == options.sandboxes and {s["state"] for s in listed} == {"running"}
    tenth = starts[9 - WINDOW // 2 :][:WINDOW]
    report("start of the tenth", tenth, "ms")
    report(f"start of the last of {len(memory)}", starts[-WINDOW:], "ms", tenth, "the tenth")
    report("keyweir's processes for one, after its requests (PSS)", memory, "MiB")
    print(f"that is {statistics.mean(memory) / BUDGET_MIB:.2f} of a budget of {BUDGET_MIB} MiB")
    print(f"the host had {taken:.1f} MiB less available for each, the kernel's share included")
    print(f"listing them all took {listing:.0f} ms")


if __name__ == "__main__":
    main()
