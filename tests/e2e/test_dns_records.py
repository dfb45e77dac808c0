"""SRV, TXT and MX records under allowed names."""
import dns.flags
import dns.rcode
import pytest

CLUSTER = "cluster0.db.example"
SERVICE = f"_mongodb._tcp.{CLUSTER}"
SHARDS = [f"0 5 27017 shard{n}.db.example." for n in range(3)]


def answers(reply):
    return sorted(record.to_text() for records in reply.answer for record in records)


@pytest.mark.parametrize("rule", ["*.db.example:27017", f"{CLUSTER}:27017"])
def test_records_of_an_allowed_name_are_answered(lab, keyweir, rule):
    texts = ['"authSource=admin" "&replicaSet=a"', '"second \\000\\255"']
    lab.dns.set(SERVICE, SRV=SHARDS)
    lab.dns.set(CLUSTER, TXT=texts, MX=["0 .", "10 mail.other.example."])
    box = keyweir.start(allow=[rule])
    assert answers(box.query(SERVICE, "SRV")) == SHARDS
    assert answers(box.query(CLUSTER, "TXT", tcp=True)) == texts
    assert answers(box.query(CLUSTER, "MX")) == ["0 .", "10 mail.other.example."]
    box.log.wait("dns", host=SERVICE, qtype="SRV", verdict="allow", rule=rule)
    assert box.stop() == 0 and box.stderr == ""
    assert keyweir("audit", "replay", "-f", "Sandboxfile", box.log.path).stdout.startswith("0 of 3")


def test_a_long_answer_is_fetched_over_tcp_by_a_real_resolver(lab, keyweir):
    texts = [f"{n:03}" + "x" * 200 for n in range(20)]
    lab.dns.set(CLUSTER, TXT=texts)
    box = keyweir.start(allow=[CLUSTER])
    assert box.query(CLUSTER, "TXT").flags & dns.flags.TC
    script = (
        "import dns.resolver; "
        f"print(*sorted(r.strings[0].decode() for r in dns.resolver.resolve('{CLUSTER}', 'TXT')))"
    )
    assert box.sh(["/usr/bin/python3", "-c", script]).stdout.split() == texts


@pytest.mark.parametrize("rule", ["preset:debian", "*"])
def test_apts_question_is_quiet_and_does_not_send_it_to_another_host(lab, keyweir, rule):
    lab.site("deb.debian.org")
    lab.dns.set("_http._tcp.deb.debian.org", SRV=["10 1 80 mirror.cdn.example."])
    box = keyweir.start(allow=[rule])
    reply = box.query("_http._tcp.deb.debian.org", "SRV")
    assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    assert box.stop() == 0 and box.stderr == ""


@pytest.mark.parametrize(
    "name, kind",
    [
        (f"_secret._tcp.{CLUSTER}", "SRV"),
        (f"_mongodb._secret.{CLUSTER}", "SRV"),
        (SERVICE, "TXT"),
        (f"_ldap._tcp.{CLUSTER}", "SRV"),
        ("_ldap._tcp.blocked.wild.example", "SRV"),
    ],
)
def test_other_names_below_a_host_stay_inside(lab, keyweir, name, kind):
    box = keyweir.start(
        allow=[CLUSTER, "*.wild.example"], block=[f"_ldap._tcp.{CLUSTER}", "blocked.wild.example"]
    )
    assert box.query(name, kind).rcode() == dns.rcode.NXDOMAIN and not lab.dns.queries


def test_a_name_on_the_inside_tells_nothing(lab, keyweir):
    lab.dns.set("corp.example", "10.99.0.7", TXT=["inside"])
    lab.dns.set("_ldap._tcp.corp.example", SRV=["0 0 389 dc.corp.example."])
    box = keyweir.start(allow=["*"])
    for name, kind in ("corp.example", "TXT"), ("_ldap._tcp.corp.example", "SRV"):
        assert box.query(name, kind).rcode() == dns.rcode.NXDOMAIN
    assert {query.type for query in lab.dns.queries} == {"A", "AAAA"}


def test_the_advice_for_a_denied_service_names_its_host(lab, keyweir):
    box = keyweir.start()
    box.query(SERVICE, "SRV")
    box.stop()
    assert f'- "{CLUSTER}"' in box.stderr
    assert "_mongodb" not in box.stderr + keyweir("suggest", box.log.path).stdout
