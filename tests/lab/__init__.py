"""A sealed network in which to run keyweir, and the means to see what got through.

    sandbox ── keyweir in `lab.host` ══ veth ══ `lab.internet`: DNS, origins, witness

Each test gets a new lab. It has no route to the real network and no name on the real host.
The fixtures are in tests/e2e/conftest.py. One command in a sandbox:

    def test_key_is_swapped(lab, keyweir):
        api = lab.origin("api.openai.com")
        keyweir.env["OPENAI_API_KEY"] = "sk-real"
        result = keyweir.wrap(f'curl {api.url} -H "Authorization: Bearer $OPENAI_API_KEY"',
                              allow=[api.name], secrets=["OPENAI_API_KEY"])   # or keyweir.run
        assert result.returncode == 0
        assert api.requests[0].headers["Authorization"] == "Bearer sk-real"
        assert keyweir.log.find("http", status=200)

A sandbox that stays, with the test as the client and a scripted server:

    def test_greeting(lab, keyweir):
        site = lab.site()
        site.tls(lambda sock: sock.sendall(b"hello"), alpn=["h2"])
        box = keyweir.start(allow=[site.name])
        assert box.tls(site.name, alpn=["h2"]).recv(5) == b"hello"

A denial, with proof that nothing got out:

    def test_other_name(lab, keyweir):
        origin, witness = lab.origin(), lab.witness()
        box = keyweir.start()
        assert box.sh(f"curl {origin.url}").returncode == 6
        box.log.wait("dns", host=origin.name, verdict="deny")
        assert witness.packets == []

Read on in network.py (Lab, Site), origin.py, resolver.py, program.py (Keyweir) and sandbox.py.
For faults and load, see traffic.py and interference.py.
"""
from .certificates import FAULTS
from .guest import guest_root
from .network import HOST_IPV4, HOST_IPV6, Lab
from .origin import seeded_blocks, seeded_sha256
from .program import BUILD, ORDINARY_USER, REPOSITORY, Keyweir, sandboxfile
from .servers import echo, greet_then_echo, in_background, read_to_end
from .waiting import wait_for

__all__ = [
    "BUILD",
    "FAULTS",
    "HOST_IPV4",
    "HOST_IPV6",
    "ORDINARY_USER",
    "REPOSITORY",
    "Keyweir",
    "Lab",
    "echo",
    "greet_then_echo",
    "guest_root",
    "in_background",
    "read_to_end",
    "sandboxfile",
    "seeded_blocks",
    "seeded_sha256",
    "wait_for",
]
