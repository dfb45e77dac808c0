"""What the gate costs, beside proxies that only swap a header and write a log. Less is better."""
import argparse
import collections
import os
import resource
import statistics

from lab import Keyweir, Lab

from . import loads
from .origins import KEY, LOAD_CPU, Origins
from .proxies import Peers, Proxy, start_keyweir
from .report import report


def compare(title, proxies, load, rounds):
    """The first is ours. It is set against the best of the rest, which "direct" is not among."""
    samples = collections.defaultdict(lambda: collections.defaultdict(list))
    for number in range(rounds):
        for proxy in proxies[:: 1 if number % 2 else -1]:
            started = proxy() if callable(proxy) else proxy
            for unit, value in load(started).items():
                samples[unit][started.name].append(value)
    for unit, values in samples.items():
        print(f"{title}, {unit}")
        *others, ours = values
        best = min(set(others) - {"direct"}, key=lambda name: statistics.median(values[name]))
        for name in others:
            report(f"  {name}", values[name], "")
        report(f"  {ours}", values[ours], "", values[best], best)


def rows(lab, keyweir, with_mitmproxy):
    origins = Origins(lab)
    api, h2, relayed = origins.api, origins.h2, origins.relayed
    peers, ours = Peers(lab, origins), start_keyweir(keyweir, origins)
    fast = [ours, peers.haproxy(), peers.nginx()]

    def everyone(site):
        return [*fast, peers.mitmproxy(site)] if with_mitmproxy else fast

    at_api = everyone(api)
    direct = Proxy(
        "direct", os.getpid(), lab.host, {site.name: (site.ipv4, 443) for site in origins.opened}
    )
    direct.credential = KEY
    lab.dns.set("*.many.example", api.ipv4, ttl=3600)
    resolvers = [ours, peers.unbound()]
    fresh = [lambda: start_keyweir(keyweir, origins), peers.haproxy, peers.nginx]
    large = start_keyweir(keyweir, origins, "10,000 rules and 100 secrets", 10000, 100)

    def http1(*options, count=None):
        return lambda proxy: loads.requests(proxy, api, "--h1", *options, count=count)

    return {
        "http1": ("HTTP/1.1, 32 connections: CPU for a request", at_api, http1("-c32")),
        "http2": (
            "HTTP/2, 8 x 16 streams: CPU for a request",
            everyone(h2),
            lambda p: loads.requests(p, h2, "-c8", "-m16"),
        ),
        "connect": (
            "A new connection for each request: CPU",
            at_api,
            http1("-c8", "-HConnection: close", count=800),
        ),
        "bulk": ("Download, intercepted: CPU", at_api, lambda p: loads.download(p, api, "/bulk")),
        "relay": (
            "Download, relayed: CPU",
            fast[:2],
            lambda p: loads.download(p, relayed, "/bulk", KEY),
        ),
        "latency": ("Latency", [*at_api, direct], lambda p: loads.latency(p, api)),
        "event": (
            "An event stream's first byte",
            [*fast, direct],
            lambda p: loads.first_event(p, origins.events),
        ),
        "dns": (
            "Cached DNS, 100 names: CPU for an answer",
            resolvers,
            lambda p: loads.lookups(p, 100),
        ),
        "idle": (
            "Memory for each of 5,000 idle connections",
            fresh,
            lambda p: loads.idle_connections(p, api, 5000),
        ),
        "rules": ("A large policy: CPU for a request", [large, ours], http1("-c32")),
        "connections": (
            "Ten times the connections: CPU for a request",
            fast,
            http1("-c320", "--warm-up-time=3"),
        ),
        "names": (
            "Ten times the names: CPU for an answer",
            resolvers,
            lambda p: loads.lookups(p, 1000),
        ),
        "body": ("Ten times the body: CPU", fast, lambda p: loads.download(p, api, "/tenfold")),
    }


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench gate", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="such as http1 or dns; by default all"
    )
    parser.add_argument("--no-mitmproxy", action="store_true", help="it is never the best peer")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.sched_setaffinity(0, {LOAD_CPU})
    with Lab() as lab, Keyweir(lab) as keyweir:
        table = rows(lab, keyweir, not options.no_mitmproxy)
        if unknown := set(options.rows) - set(table):
            parser.error(f"there is no row {unknown.pop()}; there are: {' '.join(table)}")
        for name in options.rows or table:
            compare(*table[name], min(options.rounds, 3) if name == "idle" else options.rounds)


if __name__ == "__main__":
    main()
