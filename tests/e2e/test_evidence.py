"""Seals, and what `audit verify` makes of every kind of tampering."""
import hashlib
import json
import re
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization

from lab import Keyweir


@pytest.fixture(scope="module")
def sealed():
    """Two runs in one file; the first has a seal in its midst. Gives its lines, and the key."""
    with Keyweir() as keyweir:
        box = keyweir.start()
        box.query("a.example"), box.query("b.example")
        box.log.wait("seal")
        box.query("c.example"), box.query("d.example")
        box.stop()
        keyweir("wrap", "--allow", "e.example", "--audit", box.log.path, "--", "curl", "f.example")
        assert keyweir("audit", "verify", box.log.path).returncode == 0
        return box.log.text.splitlines(), keyweir("audit", "key").stdout


def verify(keyweir, sealed, lines, ending="\n"):
    """On another machine, with only the public key. Gives the status, the line and the words."""
    log = keyweir.write("log", "\n".join(lines) + ending)
    result = keyweir("audit", "verify", "--key", keyweir.write("pub", sealed[1]), log)
    place = re.search(r"log:(\d+): altered", result.stdout)
    return result.returncode, place and int(place[1]), result.stdout


def rechained(lines):
    previous, result = "0" * 64, []
    for line in lines:
        result.append(f'{line[:-66]}{previous}"}}')
        previous = hashlib.sha256(result[-1].encode()).hexdigest()
    return result


def test_a_seal_is_what_the_manual_says(keyweir, sealed):
    lines, key = sealed
    assert verify(keyweir, sealed, lines)[0] == verify(keyweir, sealed, lines, "")[0] == 0
    signature = json.loads(lines[-1])["signature"]
    message = "keyweir seal 1\n" + lines[-1].replace(signature, "")
    serialization.load_pem_public_key(key.encode()).verify(
        bytes.fromhex(signature), message.encode()
    )


@pytest.mark.parametrize(
    "old, new",
    [('"time":"2', '"time":"3'), ('"seq":', '"seq":9'), ('"prev":"', '"prev":"x'), ("{", "[")],
)
def test_a_changed_line_is_named(keyweir, sealed, old, new):
    lines = sealed[0]
    # The last has no line after it to tell it from a recomputed chain, which is tested below.
    for i, line in enumerate(lines[:-1]):
        outcome = verify(keyweir, sealed, [*lines[:i], line.replace(old, new), *lines[i + 1 :]])
        assert outcome[:2] == (1, i + 1) and "changed" in outcome[2], (i, outcome)


def test_a_removed_added_or_reordered_line_is_named(keyweir, sealed):
    lines = sealed[0]
    for i in range(len(lines) - 1):
        before, line, following, after = lines[:i], lines[i], lines[i + 1], lines[i + 2 :]
        forged = line.replace('"time":"2', '"time":"3')
        for word, number, changed in [
            ("removed", i + 1, [*before, following, *after]),
            ("reordered", i + 1, [*before, following, line, *after]),
            ("added", i + 2, [*before, line, line, following, *after]),
            ("added", i + 1, [*before, forged, line, following, *after]),
            ("added", i + 1, [*before, "", line, following, *after]),
        ]:
            outcome = verify(keyweir, sealed, changed)
            assert outcome[:2] == (1, number) and word in outcome[2], (i, word, outcome)
    assert verify(keyweir, sealed, [*lines, lines[2]])[:2] == (1, len(lines) + 1)


def test_a_recomputed_chain_does_not_help(keyweir, sealed):
    lines = sealed[0]
    seals = [i for i, line in enumerate(lines) if '"event":"seal"' in line]
    for i, line in enumerate(lines):
        changed = rechained([*lines[:i], line.replace('"time":"2', '"time":"3'), *lines[i + 1 :]])
        first_unsealed = max([seal + 2 for seal in seals if seal < i], default=1)
        assert verify(keyweir, sealed, changed)[:2] == (1, first_unsealed), i
        if i < len(lines) - 1:
            assert verify(keyweir, sealed, rechained(lines[:i] + lines[i + 1 :]))[0] == 1, i
    stripped = rechained(line.replace("a.example", "z.example") for line in lines[: seals[0]])
    status, _, words = verify(keyweir, sealed, stripped)
    assert status == 3 and "no seal vouches" in words


def test_a_cut_off_log_is_told_from_a_closed_one(keyweir, sealed):
    lines = sealed[0]
    for count in range(1, len(lines)):
        is_closed = '"final":true' in lines[count - 1]
        assert verify(keyweir, sealed, lines[:count])[0] == (0 if is_closed else 3), count
    status, _, words = verify(keyweir, sealed, [*lines[:4], lines[4][:50]], "")
    assert status == 3 and "line 5, which is torn" in words
    assert verify(keyweir, sealed, [], "")[0] == 3


def test_another_key_and_a_resaved_file_are_explained(keyweir, sealed):
    log = keyweir.write("log", "\n".join(sealed[0]) + "\n")
    assert "--key" in keyweir("audit", "verify", log).stderr
    keyweir("audit", "key")
    result = keyweir("audit", "verify", log)
    assert result.returncode == 1 and "another key" in result.stdout
    assert "CRLF" in verify(keyweir, sealed, [line + "\r" for line in sealed[0]])[2]
    assert keyweir("audit", "verify", "--key", log, log).returncode == 2


def test_a_fleets_key_is_used_and_kept_from_the_sandbox(keyweir):
    file = keyweir.folder / "fleet.key"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", file], check=True)
    keyweir.config["audit"] = {"key_file": str(file)}
    assert keyweir.wrap(f"cat {file}").stdout == ""
    public = subprocess.check_output(["openssl", "pkey", "-pubout", "-in", file], text=True)
    assert keyweir("audit", "key").stdout == public
    assert keyweir("audit", "verify", "--key", keyweir.write("pub", public)).returncode == 0


def test_a_run_that_is_asked_for_must_be_there(keyweir):
    for id in "one", "two":
        keyweir("wrap", "--id", id, "--allow", "a.example", "--", "true")
    (keyweir.state / "logs/one.jsonl").write_text((keyweir.state / "logs/two.jsonl").read_text())
    assert [keyweir("audit", "verify", n).returncode for n in ("one", "two", "--all")] == [1, 0, 1]
