"""Names as a pod uses them: short ones from its search list, and headless Services."""
import pytest

from lab.foreign import Pod
from lab.origin import Origin

SERVICES = {"host": "*.svc.cluster.local", "private": True}


def service(lab, name, *certified):
    origin = Origin(lab.site(name, private=True))
    context = lab.ca.server_context(name, *certified)
    origin.site.tcp(80, origin.handle)
    origin.site.tcp(443, lambda sock: origin.handle(context.wrap_socket(sock, server_side=True)))
    return origin


def start_pod(keyweir, search, **keys):
    """The sidecar and its workload have the same resolv.conf, as in a pod."""
    file = keyweir.write("pod.conf", f"nameserver 192.0.2.53\nsearch {search}\noptions ndots:5\n")
    pod = Pod(keyweir)
    mount = f'mount --bind {file} /etc/resolv.conf; exec "$@"'
    keyweir.prefix = ["unshare", "--mount", "sh", "-ec", mount, "sh", *keyweir.prefix]
    return pod.start(**keys).workload(f"192.0.2.53\nsearch {search}\noptions ndots:5")


@pytest.mark.parametrize("domain", ["cluster.local", "k8s.example"])
def test_a_services_short_names_work(lab, keyweir, domain):
    origin = service(lab, f"db.team.svc.{domain}", "db", "db.team", "db.team.svc")
    box = start_pod(
        keyweir,
        f"team.svc.{domain} svc.{domain} {domain}",
        allow=[{"host": f"*.svc.{domain}", "private": True}],
    )
    for url in "http://db/", "http://db.team/", "https://db/", "https://db.team.svc/":
        box.sh(f"curl -fsS {url}", check=True)
        assert origin.requests[-1].headers["Host"] == url.split("/")[2]
    for host in "d", "web", "db.other":
        assert "421" in box.sh(f"curl -fsS http://db/ -H 'Host: {host}'").stderr
    assert len(origin.requests) == 4


def test_another_search_domain_is_no_way_to_front(lab, keyweir):
    origin = service(lab, "paste.example.com.corp.example")
    box = start_pod(keyweir, "corp.example", allow=[{"host": "*.corp.example", "private": True}])
    box.sh("curl -fsS http://paste.example.com/", check=True)
    assert box.sh("curl -fsSk https://paste.example.com/").returncode == 35
    assert [request.headers["Host"] for request in origin.requests] == [origin.name]


def test_the_start_of_a_public_name_is_another_host(lab, keyweir):
    origin = lab.origin("paste.example.com.cdn.example")
    box = keyweir.start(allow=["*.cdn.example"])
    assert box.request(origin.url, headers={"Host": "paste.example.com"}).status == 421
    assert not origin.connections


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_headless_services_pods_share_its_requests(lab, keyweir, scheme):
    name = "web.team.svc.cluster.local"
    pods = [service(lab, name) for _ in range(3)]
    lab.dns.set(name, *(address for pod in pods for address in (pod.ipv4, pod.ipv6)))
    box = keyweir.start(allow=[SERVICES])
    assert {box.request(f"{scheme}://{name}/").status for _ in range(9)} == {200}
    assert [len(pod.requests) for pod in pods] == [3, 3, 3]
