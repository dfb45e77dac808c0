"""The tour that scripts/demo gives: a real microVM calls the lab's API with a key it never sees."""
import argparse
import secrets
import sys

from .guest import guest_root
from .network import Lab
from .origin import seeded_sha256
from .program import Keyweir

SANDBOXFILE = """\
sandboxes:
  code-runner:
    image: {image}
    cpus: {cpus}
    secrets:
      - OPENAI_API_KEY
    network:
      allow:
        - "api.openai.com"
        - "pypi.org"
      block:
        - "169.254.169.254/32"
"""
IN_THE_GUEST = """\
exec 2>&1
step() { echo; echo "guest# $1"; eval "$1"; }
step 'echo Linux $(uname -r), CPUs: $(nproc)'
step 'echo $OPENAI_API_KEY'
step 'curl -sS https://api.openai.com/v1/whoami -H "Authorization: Bearer $OPENAI_API_KEY"'
step 'curl -sS https://api.openai.com/bytes/{size} | sha256sum'
step 'curl -sS https://exfiltrate.example.com/'
"""


def heading(text):
    print(f"\n== {text}", flush=True)


def tour(lab, keyweir, options):
    key = "sk-proj-REAL" + secrets.token_hex(16)
    size = options.download * 1000 * 1000
    api, stranger = lab.origin("api.openai.com"), lab.origin("exfiltrate.example.com")
    api.routes["/v1/whoami"] = lambda exchange, request: exchange.reply(
        f"you sent: {request.headers['Authorization']}\n".encode()
    )
    heading("Fetching a small Debian root for the guest, unless it is cached")
    file = SANDBOXFILE.format(image=guest_root(), cpus=options.cpus)
    heading(f"The Sandboxfile\n{file}")
    heading(f"On the host, OPENAI_API_KEY={key}\n== keyweir run")
    keyweir.env["OPENAI_API_KEY"] = key
    process = keyweir.popen(
        *keyweir.arguments(
            "run", ["sh"], file, ["--engine", options.engine] * bool(options.engine)
        ),
        stderr=None,
        text=True,
    )
    process.stdin.write(IN_THE_GUEST.replace("{size}", str(size)))
    process.stdin.close()
    output = "".join(print(line, end="", flush=True) or line for line in process.stdout)
    process.wait()
    heading("What the API received")
    for request in api.requests:
        print(request.method, request.path, request.headers.get("Authorization", ""))
    heading("keyweir audit show")
    print(keyweir("audit", "show").stdout)
    return {
        "the API got the real key": [r.headers["Authorization"] for r in api.requests[:1]]
        == [f"Bearer {key}"],
        "the guest never saw it, not even echoed": "*" * len(key) in output and key not in output,
        f"{options.download} MB arrived intact": seeded_sha256(size) in output,
        "the other host was refused, and not even looked up": bool(
            keyweir.log.find("dns", host=stranger.name, verdict="deny")
        )
        and stranger.name not in lab.dns.names
        and not stranger.connections,
        "the log has the request, and not the key": bool(
            keyweir.log.find("http", secrets=["OPENAI_API_KEY"])
        )
        and key not in keyweir.log.text,
    }


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--engine", choices=["kvm", "qemu"])
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--download", type=int, default=1, metavar="MB")
    options = parser.parse_args()
    with Lab() as lab, Keyweir(lab) as keyweir:
        checks = tour(lab, keyweir, options)
    for claim, holds in checks.items():
        print("ok    " if holds else "FAILED", claim)
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
