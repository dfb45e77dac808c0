"""netd trusts nothing that the gate asks of it."""
import pathlib
import shutil
import sys

import pytest

from lab import rogue_gate, wait_for
from lab.rogue_gate import dial, frame, resolve


def start_with_rogue(keyweir, requests, **keys):
    folder = keyweir.scratch / "build"
    folder.mkdir()
    for program in "keyweir", "keyweir-inspect", "keyweir-netd", "keyweir-parse", "keyweir-wrap":
        shutil.copy(keyweir.build / program, folder)
    gate = folder / "keyweir-gate"
    gate.write_text(f"#!{sys.executable}\n" + pathlib.Path(rogue_gate.__file__).read_text())
    gate.chmod(0o755)
    (folder / "requests").write_bytes(b"".join(requests))
    keyweir.build = folder
    return keyweir.start(**keys)


def test_lookups_and_dials_are_decided_again(lab, keyweir):
    allowed, denied, inside = lab.origin(), lab.origin(), lab.origin(private=True)
    witness = lab.witness()
    refused = [
        dial(2, denied.name),
        dial(3, ipv4=denied.ipv4),
        dial(4, ipv4=inside.ipv4),
        dial(5, allowed.name, port=22),
        dial(6, allowed.name, udp=True),
        dial(7, "never-counted.wild.example"),
    ]
    box = start_with_rogue(
        keyweir,
        [resolve(1, denied.name), *refused, dial(8, ipv4=allowed.ipv4)],
        allow=[allowed.name, allowed.ipv4, "*.wild.example"],
    )
    wait_for(lambda: allowed.connections, "the one dial that is allowed")
    assert len(box.log.find("connect", verdict="deny")) == len(refused)
    assert box.log.find("dns", host=denied.name, verdict="deny")
    assert {packet.address for packet in witness.packets} == {allowed.ipv4}


def test_a_huge_number_does_not_hide_a_record_from_readers(keyweir):
    request = dial(1, "denied.example")
    box = start_with_rogue(keyweir, [request[:10] + b"\xff" * 8 + request[18:]])
    assert box.log.wait("connect", verdict="deny")["conn"] == 2**53 - 1
    assert "denied.example" in keyweir("audit", "show", box.id).stdout


@pytest.mark.parametrize(
    "nonsense",
    [frame(rogue_gate.POLICY, 1, bytes(4)), dial(1, "A.example"), b"\xff" * 20],
    ids=["an order", "an odd name", "garbage"],
)
def test_a_gate_that_talks_nonsense_is_replaced(keyweir, nonsense):
    keyweir.expect_gate_restart = True
    box = start_with_rogue(keyweir, [nonsense])
    assert "makes no sense" in box.log.wait("finding", kind="gate_restart")["reason"]
