"""Verifying and searching a log of a million records, beside jq selecting from the same file."""
import argparse
import hashlib
import json
import subprocess
import time

from cryptography.hazmat.primitives import serialization

from lab import BUILD, Keyweir
from lab.sample_log import sample_records

from .report import report

SEAL_EVERY = 100


def write_log(path, count, key):
    public = key.public_key().public_bytes(
        serialization.Encoding.Raw, serialization.PublicFormat.Raw
    )
    previous, seq = "0" * 64, 0
    with open(path, "w") as file:

        def write(record, **seal):
            nonlocal previous, seq
            seq = 1 if record["event"] == "start" and not seal else seq + 1
            head = {
                "v": 1,
                "seq": seq,
                **{k: record[k] for k in ("time", "sandbox", "run", "event")},
            }
            body = {**seal, "key": public.hex(), "signature": ""} if seal else record
            line = json.dumps({**head, **body, "seq": seq, "prev": previous}, separators=",:")
            if seal:
                signature = key.sign(b"keyweir seal 1\n" + line.encode()).hex()
                line = line.replace('"signature":""', f'"signature":"{signature}"')
            previous = hashlib.sha256(line.encode()).hexdigest()
            file.write(line + "\n")

        for record in sample_records(count):
            write(record)
            if record["event"] == "stop":
                write(record, event="seal", final=True)
            elif seq % SEAL_EVERY == 0:
                write(record, event="seal")


def measure(keyweir, argv):
    """Seconds, peak MiB, and lines printed."""
    began = time.perf_counter()
    result = subprocess.run(
        ["time", "-f", "%M", *argv], env=keyweir.env, capture_output=True, check=True
    )
    return (
        time.perf_counter() - began,
        int(result.stderr.split()[-1]) / 1024,
        result.stdout.count(b"\n"),
    )


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench reading", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = range(parser.parse_args().rounds)
    with Keyweir() as keyweir:
        keyweir("audit", "key")
        key = serialization.load_pem_private_key(
            (keyweir.state / "keys/seal.key").read_bytes(), None
        )
        for count in 100000, 1000000:
            log = keyweir.folder / "log.jsonl"
            write_log(log, count, key)
            audit = BUILD / "keyweir", "audit"
            commands = {
                "jq": ["jq", "-c", 'select(.verdict == "deny")', log],
                "show --verdict deny --json": [*audit, "show", "--verdict", "deny", "--json", log],
                "show --verdict deny": [*audit, "show", "--verdict", "deny", log],
                "verify": [*audit, "verify", log],
            }
            samples = zip(*([measure(keyweir, argv) for argv in commands.values()] for _ in rounds))
            figures = {name: list(zip(*taken)) for name, taken in zip(commands, samples)}
            (selected,) = {*figures["jq"][2], *figures["show --verdict deny --json"][2]}
            print(
                f"{count} records, {log.stat().st_size >> 20} MiB, of which {selected} are selected"
            )
            for name, (seconds, memory, _) in figures.items():
                milliseconds, jqs = ([s * 1000 for s in v] for v in (seconds, figures["jq"][0]))
                report(f"{name}, in {max(memory):.1f} MiB", milliseconds, "ms", jqs, "jq")


if __name__ == "__main__":
    main()
