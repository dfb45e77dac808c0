"""A crawler: more names than there are stand-ins."""
import socket
import struct

import psutil
import pytest

from lab import echo
from lab.foreign import attach, end, join
from lab.servers import UdpServer

SMALL_RANGE = ["203.0.114.0/24", "fd00:5::/64"]
WINDOW = 32


def crawl(box, numbers):
    """Looks up a name for each number, a window at a time, and returns their stand-ins."""
    sock, found, numbers = box.connect(box.nameserver, 53, socket.SOCK_DGRAM), {}, list(numbers)
    for start in range(0, len(numbers), WINDOW):
        window = numbers[start : start + WINDOW]
        for place, number in enumerate(window):
            name = b"\x08n%07d\x03web\x07example\0" % number
            sock.send(struct.pack(">6H", place, 256, 1, 0, 0, 0) + name + b"\0\1\0\1")
        for _ in window:
            reply = sock.recv(512)
            number = window[reply[1]]
            assert reply[7] == 1, f"no address for name {number}"
            found[number] = socket.inet_ntoa(reply[-4:])
    return found


def quick_resolver(lab, keyweir, address):
    """Gives every name this address. The lab's own resolver is too slow for so many."""

    def answer(query):
        end_of_question = query.index(b"\0", 12) + 5
        question = query[12:end_of_question]
        is_a = question[-3] == 1
        record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(address)
        return query[:2] + struct.pack(">5H", 0x8180, 1, is_a, 0, 0) + question + record * is_a

    keyweir.callback(UdpServer(lab.internet, [address], 53, answer).close)
    keyweir.config["upstream"]["dns"] = [address]


def host_seen(box, origin, stand_in, name):
    """The Host that the origin gets for a request to a stand-in that was cached; or the status."""
    connection = box.http(stand_in, tls=False)
    connection.request("GET", "/", headers={"Host": name})
    status = connection.getresponse().status
    return origin.requests[-1].headers["Host"] if status == 200 else status


@pytest.mark.parametrize("count", [5000, pytest.param(200000, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
def test_a_crawler_under_the_default_settings_reaches_every_name(lab, keyweir, count):
    origin = lab.origin()
    origin.site.tcp(7, echo)
    quick_resolver(lab, keyweir, origin.ipv4)
    box = keyweir.start(allow=["*", "listed.example:7"])
    found = crawl(box, range(count))
    for number in 0, count - 1:
        name = f"n{number:07}.web.example"
        assert host_seen(box, origin, found[number], name) == name
    with pytest.raises(ConnectionRefusedError):
        box.connect(found[count - 1], 7)
    sock = box.connect("listed.example", 7)
    sock.sendall(b"hello")
    assert sock.recv(5) == b"hello"
    if count > 5000:
        host_side = map(psutil.Process, [box.pid, box.pid_of("netd")])
        assert sum(process.memory_info().rss for process in host_side) < 64 << 20


@pytest.mark.parametrize(
    "keys",
    [
        {"allow": ["*"], "limits": {"upload": "300K"}},
        {"allow": [{"host": "*", "limits": {"upload": "300K"}}]},
        {"mode": "observe", "limits": {"upload": "300K"}},
    ],
)
def test_names_carry_out_no_more_than_a_limit_on_uploads(lab, keyweir, keys):
    quick_resolver(lab, keyweir, lab.origin().ipv4)
    box, count = keyweir.start(**keys), (300 << 10) // 254
    crawl(box, range(count))
    witness = lab.witness()
    with pytest.raises(AssertionError, match="no address"):
        crawl(box, [count])
    box.log.wait("finding", kind="limit_names")
    assert witness.packets == []


def test_idle_stand_ins_are_reused_but_not_a_listed_hosts_or_one_in_use(lab, keyweir):
    origin = lab.origin()
    quick_resolver(lab, keyweir, origin.ipv4)
    keyweir.config["stand_ins"] = SMALL_RANGE
    box = keyweir.start(allow=["*.web.example", "listed.example", "late.example"])
    found = crawl(box, range(200))
    listed, busy = box.resolve("listed.example"), box.resolve("busy.web.example")
    for start in range(200, 900, 20):
        found |= crawl(box, range(start, start + 20))
        if start >= 300:
            assert host_seen(box, origin, busy, "busy.web.example") == "busy.web.example"
        else:
            busy = box.resolve("busy.web.example")
    assert host_seen(box, origin, listed, "listed.example") == "listed.example"
    assert box.request("http://late.example/").status == 200
    count = len(origin.requests)
    assert host_seen(box, origin, found[150], "n0000150.web.example") == 421
    assert len(origin.requests) == count
    assert box.request("http://n0000150.web.example/").status == 200


def test_reused_stand_ins_outlast_a_restart(lab, keyweir):
    quick_resolver(lab, keyweir, lab.origin().ipv4)
    keyweir.config["stand_ins"] = SMALL_RANGE

    def start(namespace):
        options = "--netns", keyweir.scratch / namespace, "--identity", keyweir.scratch / "identity"
        process = attach(keyweir, *options, allow=["*.web.example"])
        return process, join(keyweir, process.line)

    process, box = start("first")
    found = crawl(box, range(400))
    end(process)
    kept = [0, 100, *range(350, 400)]
    assert crawl(start("second")[1], kept) == {number: found[number] for number in kept}
