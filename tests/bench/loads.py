"""The work that a proxy is given. Each checks its answers, and returns its figures by unit."""
import contextlib
import http.client
import re
import socket
import ssl
import statistics
import subprocess
import tempfile
import time

from .origins import CIPHER, KEY, LOAD_CPU, pinned

SECONDS = 1
CLIENT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
CLIENT.check_hostname, CLIENT.verify_mode = False, ssl.CERT_NONE
CLIENT.set_ecdh_curve("prime256v1")  # a host may prefer a group that costs ten times as much


def h2load(proxy, site, path, *options, credential=None, count=None):
    """CPU seconds, requests and bytes of bodies: of `count` requests, or of a time once warm."""
    with contextlib.closing(connect(proxy, site)) as connection:
        get(proxy, connection, "/small", credential).read()  # makes its certificate
    argv = [
        *("timeout", 30, "h2load", "--tls13-ciphers", CIPHER),
        *(("-n", count) if count else ("--duration", SECONDS, "--warm-up-time", "500ms")),
        *options,
        *("--connect-to", "%s:%d" % proxy.place(site), f"https://{site.name}{path}"),
        *("--header", f"Authorization: Bearer {credential or proxy.credential}"),
    ]
    marks, output = [proxy.cpu_seconds()] if count else [], ""
    load = proxy.inside.popen(pinned(LOAD_CPU, argv), stdout=subprocess.PIPE, text=True)
    for line in load.stdout:
        if line.startswith("finished in" if count else "Main benchmark duration is"):
            marks.append(proxy.cpu_seconds())
        output += line
    counts = re.search(r"status codes: ([1-9]\d*) 2xx, 0 3xx, 0 4xx, 0 5xx", output)
    assert counts and " 0 failed" in output and f"Cipher: {CIPHER}" in output, (proxy.name, output)
    assert "Server Temp Key: X25519" in output, (proxy.name, output)
    return marks[1] - marks[0], int(counts[1]), int(re.search(r"\((\d+)\) data", output)[1])


def requests(proxy, site, *options, count=None):
    if count:
        h2load(proxy, site, "/small", *options, count=count // 10)  # to warm up
    seconds, count, _ = h2load(proxy, site, "/small", *options, count=count)
    return {"µs": seconds / count * 1e6}


def download(proxy, site, path, credential=None):
    seconds, _, size = h2load(proxy, site, path, "--h1", "-c1", credential=credential)
    return {"ms/GiB": seconds / size * (1 << 30) * 1000}


def latency(proxy, site):
    with tempfile.NamedTemporaryFile("r") as log:
        h2load(proxy, site, "/small", "--h1", "-c1", "--log-file", log.name)
        cuts = statistics.quantiles([int(line.split()[2]) for line in log], n=100)
    return {"µs, p50": cuts[49], "µs, p99": cuts[98]}


def connect(proxy, site):
    connection = http.client.HTTPConnection(site.name)
    connection.sock = CLIENT.wrap_socket(proxy.inside.socket(), server_hostname=site.name)
    connection.sock.settimeout(20)
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sock.connect(proxy.place(site))
    return connection


def get(proxy, connection, path, credential=None):
    headers = {"Authorization": f"Bearer {credential or proxy.credential}"}
    connection.request("GET", path, headers=headers)
    answer = connection.getresponse()
    assert answer.status == 200, (proxy.name, answer.status, answer.read())
    return answer


def first_event(proxy, origin):
    """From the origin's write of a stream's first event to the client's read of it."""

    def events():
        time.sleep(0.003)
        yield b"data: %d\n\n" % time.perf_counter_ns()
        time.sleep(0.003)

    origin.routes["/timed"] = lambda exchange, _: exchange.reply(
        events(), headers={"Content-Type": "text/event-stream"}
    )
    delays = []
    with contextlib.closing(connect(proxy, origin)) as connection:
        for _ in range(25):
            answer = get(proxy, connection, "/timed")
            line = answer.readline()
            delays.append((time.perf_counter_ns() - int(line.split()[1])) / 1000)
            answer.read()
    assert origin.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    return {"µs": statistics.median(delays)}


def idle_connections(proxy, site, count):
    """Each has made one request."""
    with contextlib.ExitStack() as held:
        for number in range(count + 1):
            get(
                proxy, held.enter_context(contextlib.closing(connect(proxy, site))), "/small"
            ).read()
            if number == 0:
                before = proxy.memory()
        return {"KiB": (proxy.memory() - before) / count / 1024}


def lookups(proxy, count):
    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"n{number}.many.example A\n" for number in range(count))
        names.flush()
        argv = pinned(LOAD_CPU, ["dnsperf", "-s", proxy.resolver, "-d", names.name])
        proxy.inside.run(*argv, "-n", 1, "-q", 20)
        before = proxy.cpu_seconds()
        output = proxy.inside.run(*argv, "-l", SECONDS).stdout
    answered = re.search(r"Response codes: +NOERROR (\d+) \(100.00%\)", output)
    assert answered, output
    return {"µs": (proxy.cpu_seconds() - before) / int(answered[1]) * 1e6}
