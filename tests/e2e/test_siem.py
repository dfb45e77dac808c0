"""Exports, and live sinks: rsyslog, and an origin that takes OTLP."""
import csv
import io
import json
import os
import signal

import psutil
import pytest

from lab import wait_for
from lab.foreign import Pod, end
from lab.unpacked import debian_package

RSYSLOG = """
global(workDirectory="{folder}" maxMessageSize="64k" defaultNetstreamDriverCAFile="{ca}"
       defaultNetstreamDriverCertFile="{pem}" defaultNetstreamDriverKeyFile="{pem}")
# One thread: the ossl driver closes a socket twice, which may hit a file that another has opened.
main_queue(queue.type="Direct")
module(load="imtcp" {driver})
input(type="imtcp" address="{address}" port="514" ruleset="r")
template(name="t" type="string"
         string="%protocol-version% %hostname% %app-name% %msgid% %syslogseverity-text% %msg%\\n")
ruleset(name="r") {{ action(type="omfile" file="{folder}/messages" template="t") }}
"""
TLS = 'streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon"'


class Rsyslog:
    def __init__(self, lab, has_tls=False, fault=None):
        self._lab, self.site = lab, lab.site()
        lab.dns.set(self.site.name, self.site.ipv4)
        self.url = f"syslog+{'tls' if has_tls else 'tcp'}://{self.site.name}:514"
        self._config = lab.folder / "rsyslog.conf"
        self._config.write_text(
            RSYSLOG.format(
                folder=lab.folder,
                ca=lab.ca.file,
                pem=lab.ca.issue(self.site.name, fault=fault),
                driver=TLS * has_tls,
                address=self.site.ipv4,
            )
        )

    def start(self):
        packages = [debian_package(name) for name in ("rsyslog", "rsyslog-openssl")]
        modules = ":".join(f"{next(package.glob('usr/lib/*/rsyslog'))}/" for package in packages)
        argv = [
            packages[0] / "usr/sbin/rsyslogd",
            "-n",
            "-iNONE",
            "-M",
            modules,
            "-f",
            self._config,
        ]
        self.process = self._lab.daemon(argv, self.site.ipv4, 514)
        return self

    @property
    def messages(self):
        file = self._lab.folder / "messages"
        return [
            line.split(" ", 5)
            for line in (file.read_text() if file.exists() else "").split("\n")[:-1]
        ]

    def has(self, log):
        return {json.loads(m[5])["seq"] for m in self.messages} == {r["seq"] for r in log.find()}


@pytest.fixture
def hostile_log(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name], options=["--label", "team=red"])
    box.request(f"http://{origin.name}/a;=1+1", "PROPFIND")
    box.request(f"http://{origin.name}/")
    box.sh(f"curl {origin.ipv4}")
    for number in range(20):
        box.query(f"-{number:040}.t.example")
    box.stop()
    command = {
        "v": 1,
        "seq": 99,
        "run": box.id,
        "event": "exec",
        "argv": ["a b"],
        "cwd": "=cmd\r\n@x",
        "exit": 3,
    }
    with open(box.log.path, "a") as file:
        file.write(json.dumps(command) + "\n")
    return box.log


def test_csv_has_a_line_for_each_record_and_no_formula(keyweir, hostile_log):
    text = keyweir("audit", "export", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == len(text.splitlines()) - 1 == len(hostile_log.find())
    assert {(row["user"], row["labels"]) for row in rows} == {("root", '{"team":"red"}')}
    assert rows[-1]["cwd"] == "'=cmd\\x0d\\x0a@x" and "/a;'=1+1" in [row["path"] for row in rows]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


def test_ocsf_has_what_each_class_requires(keyweir, hostile_log):
    lines = keyweir("audit", "export", "--format", "ocsf").stdout.splitlines()
    classes = {
        "connect": 4001,
        "close": 4001,
        "packet": 4001,
        "http": 4002,
        "dns": 4003,
        "finding": 2004,
        "exec": 1007,
    }
    required = {
        4001: "dst_endpoint",
        4002: "http_request",
        4003: "query",
        2004: "finding_info",
        1007: "process",
        0: "message",
    }
    records = hostile_log.find()
    assert set(classes) <= {record["event"] for record in records} and len(lines) == len(records)
    for record, event in zip(records, map(json.loads, lines)):
        uid = classes.get(record["event"], 0)
        assert (event["class_uid"], event["category_uid"]) == (uid, uid // 1000)
        assert event["type_uid"] == uid * 100 + event["activity_id"] and required[uid] in event
        assert event.get("action_id") == {"allow": 1, "deny": 2}.get(record.get("verdict"))
        assert event["metadata"]["version"] == "1.8.0" and event["actor"]["user"]["name"] == "root"
        assert event["unmapped"]["labels"] == {"team": "red"}
        if uid == 4002:
            assert event["activity_id"] == {"GET": 3, "PROPFIND": 99}[record["method"]]
            assert event["traffic"]["bytes_in"] == record["received"]
            assert event["http_response"]["code"] == 200


@pytest.mark.clients
@pytest.mark.parametrize("has_tls", [False, True])
def test_rsyslog_gets_records_as_they_happen(lab, keyweir, has_tls):
    server = Rsyslog(lab, has_tls).start()
    keyweir.config["audit"] = {"sinks": [server.url]}
    box = keyweir.start(options=["--label", "note=a\n<1>1 forged"])
    box.query("denied.example")
    (lookup,) = wait_for(lambda: [m for m in server.messages if m[3] == "dns"])
    assert lookup[:5] == ["1", os.uname().nodename, "keyweir", "dns", "notice"]
    assert json.loads(lookup[5])["labels"] == {"note": "a\n<1>1 forged"}
    box.stop()
    wait_for(lambda: server.has(box.log))
    assert len(server.messages) == len(box.log.find()) and "lacks" not in box.stderr


@pytest.mark.clients
def test_a_sink_that_hangs_and_dies_stalls_nothing_and_loses_nothing(lab, keyweir):
    server, origin = Rsyslog(lab).start(), lab.origin()
    keyweir.config["audit"] = {"sinks": [server.url]}
    box = keyweir.start(allow=[origin.name])
    wait_for(lambda: server.messages)
    (rsyslogd,) = psutil.Process(server.process.pid).children()
    rsyslogd.send_signal(signal.SIGSTOP)
    box.sh(f"curl -f {origin.url}", check=True)
    wait_for(lambda: "CLOSE-WAIT" in lab.internet.run("ss", "-tn", "sport 514").stdout)
    rsyslogd.kill()
    assert box.stop() == 0 and "audit ship" in box.stderr
    assert keyweir("audit", "ship").returncode == 125 and not server.has(box.log)
    server.start()
    assert keyweir("audit", "ship").returncode == keyweir("audit", "ship", "--all").returncode == 0
    wait_for(lambda: server.has(box.log))
    assert {json.loads(m[5])["user"] for m in server.messages} == {"root"}
    assert len(server.messages) == len(box.log.find())


@pytest.mark.clients
def test_a_sink_with_a_wrong_certificate_gets_nothing(lab, keyweir):
    server = Rsyslog(lab, True, "wrong-name").start()
    keyweir.wrap("true")
    keyweir.config["audit"] = {"sinks": [server.url]}
    assert "hostname mismatch" in keyweir("audit", "ship").stderr and not server.messages


def test_a_server_that_closes_unread_has_not_got_the_records(lab, keyweir):
    site = lab.site()
    site.tcp(514, lambda sock: None)
    keyweir.wrap("true")
    keyweir.config["audit"] = {"sinks": [f"syslog+tcp://{site.ipv4}"]}
    assert keyweir("audit", "ship").returncode == 125


@pytest.mark.parametrize("kind", ["otlp", "syslog"])
def test_a_record_that_is_too_large_for_a_sink_holds_up_no_other(lab, keyweir, kind):
    collector, site, taken, limit = lab.origin(), lab.site(), [], 65536

    def take_post(exchange, request):
        (scope,) = json.loads(request.body)["resourceLogs"][0]["scopeLogs"]
        fits = len(request.body) <= limit
        taken.extend(json.loads(r["body"]["stringValue"]) for r in scope["logRecords"] * fits)
        exchange.reply({}, 200 if fits else 413)

    def take_stream(sock):
        """Hangs up at a frame that is too long."""
        with sock.makefile("rb") as stream:
            while digits := b"".join(iter(lambda: stream.read(1).strip(), b"")):
                if int(digits) > limit:
                    return
                taken.append(json.loads(stream.read(int(digits)).split(b" ", 7)[7]))

    collector.routes["/v1/logs"] = take_post
    site.tcp(514, take_stream)
    for size in 100_000, 40_000, 40_000:
        command = "true", "x" * size
        keyweir("wrap", "--id", "job", "--allow", "a.example", "--", *command)
    sinks = {"otlp": f"otlp+http://{collector.ipv4}:80", "syslog": f"syslog+tcp://{site.ipv4}"}
    keyweir.config["audit"] = {"sinks": [sinks[kind]]}
    result = keyweir("audit", "ship")
    assert result.returncode == 125 and "too large" in result.stderr, result.stderr
    written = map(json.loads, (keyweir.state / "logs/job.jsonl").read_text().splitlines())
    assert [record["prev"] for record in taken] == [record["prev"] for record in written]
    starts = [(r.get("omitted"), "argv" in r) for r in taken if r["event"] == "start"]
    assert starts == [(["argv"], False), (None, True), (None, True)]
    assert keyweir("audit", "ship").returncode == 0


def test_otlp_catches_up_from_within_a_sidecar(lab, keyweir):
    collector, taken = lab.origin(), []

    def take(exchange, request):
        is_up = len(collector.requests) > 1
        (scope,) = json.loads(request.body)["resourceLogs"][0]["scopeLogs"]
        taken.extend(scope["logRecords"] * is_up)
        exchange.reply({}, 200 if is_up else 503)

    collector.routes["/v1/logs"] = take
    keyweir.config["audit"] = {"sinks": [f"otlp+https://{collector.name}:443?format=ocsf"]}
    pod = Pod(keyweir).start()
    assert pod.workload().sh(f"curl {collector.url}").returncode == 6
    end(pod.sidecar)
    events = [json.loads(record["body"]["stringValue"]) for record in taken]
    assert [e["metadata"]["sequence"] for e in events] == [r["seq"] for r in keyweir.log.find()]
    assert taken[0]["timeUnixNano"] == f"{events[0]['time']}000000"
    assert collector.requests[0].headers["Content-Type"] == "application/json"
    earlier = keyweir.log.path
    keyweir.config["audit"]["sinks"] = [f"otlp+http://{collector.name}:80/other"]
    pod.start()
    assert keyweir("audit", "ship", earlier).returncode == 0
    assert any(b"final" in r.body for r in collector.requests if r.path == "/other")


def test_a_log_that_was_cut_back_is_sent_again(lab, keyweir):
    collector, log = lab.origin(), keyweir.folder / "log"
    keyweir.config["audit"] = {"sinks": [f"otlp+http://{collector.ipv4}:80"]}
    for id in "first", "second":
        keyweir("wrap", "--id", id, "--allow", "a.example", "--audit", log, "--", "true")
        log.write_text(log.read_text().partition("\n")[0] + "\n")
    assert b"".join(r.body for r in collector.requests).count(b'"stringValue":"second"') == 3


def test_a_log_on_standard_output_is_shipped_too(lab, keyweir):
    collector = lab.origin()
    keyweir.config["audit"] = {"sinks": [f"otlp+http://{collector.ipv4}:80/in"]}
    printed = keyweir("wrap", "--allow", "a.example", "--audit", "-", "--", "true").stdout
    assert json.loads(printed.splitlines()[-1])["signature"].encode() in collector.requests[-1].body


@pytest.mark.parametrize(
    "sink",
    ["udp://a.example", "otlp+http://me:hunter2@a.example", "syslog+tcp://a.example?format=cef"],
)
def test_a_wrong_sink_is_refused(keyweir, sink):
    keyweir.config["audit"] = {"sinks": [sink]}
    result = keyweir.wrap("true")
    assert result.returncode == 2 and "sink" in result.stderr and "hunter2" not in result.stderr
