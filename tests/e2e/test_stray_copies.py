"""A secret is in no helper's environment, and in no memory that keyweir has freed."""
import pathlib
import re
import subprocess

import psutil
import pytest

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
AMAZON = "123456789012.dkr.ecr.us-east-1.amazonaws.com/app"


@pytest.mark.parametrize("image, gets_aws", [("registry.test/app", False), (AMAZON, True)])
def test_a_pull_gets_only_the_variables_that_it_needs(keyweir, image, gets_aws):
    seen = keyweir.scratch / "seen"
    keyweir.write(keyweir.scratch / "bin/skopeo", f"#!/bin/sh\nenv >{seen}; exit 1\n").chmod(0o755)
    keyweir.env.update(
        PATH=f"{keyweir.scratch}/bin:{keyweir.env['PATH']}",
        OPENAI_API_KEY=KEY,
        OF_ANOTHER_SANDBOX=KEY,
        AWS_SECRET_ACCESS_KEY="for-amazon",
        HTTPS_PROXY="http://proxy.test:3128",
        REGISTRY_AUTH_FILE="/logins.json",
    )
    result = keyweir.run("true", image=image, allow=["api.openai.com"], secrets=["OPENAI_API_KEY"])
    assert result.returncode == 125 and "could not pull" in result.stderr
    variables = seen.read_text()
    assert KEY not in variables and ("for-amazon" in variables) == gets_aws
    for name in "HOME", "HTTPS_PROXY", "REGISTRY_AUTH_FILE":
        assert f"{name}={keyweir.env[name]}\n" in variables


def test_a_vaults_command_gets_no_secret_that_is_granted_to_another_tenant(keyweir):
    seen = keyweir.scratch / "seen"
    command = ["sh", "-c", f"env >{seen}; echo Canary-value"]
    keyweir.config = {
        "vault": {"acme": {"command": command, "hosts": ["acme.test"]}},
        "tenants": {"other": {"ceiling": {"secrets": ["OPENAI_API_KEY"]}}},
    }
    keyweir.env.update(OPENAI_API_KEY=KEY, VAULT_TOKEN="its-own")
    secret = {"name": "ACME", "from": "vault:acme"}
    result = keyweir.wrap("true", allow=["acme.test"], secrets=[secret])
    assert result.returncode == 0, result.stderr
    assert KEY not in seen.read_text() and "VAULT_TOKEN=its-own" in seen.read_text()


def heap_of(process):
    maps = pathlib.Path(f"/proc/{process.pid}/maps").read_text()
    heap = b""
    with open(f"/proc/{process.pid}/mem", "rb") as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) .*\[heap\]$", maps, re.MULTILINE):
            memory.seek(int(start, 16))
            heap += memory.read(int(end, 16) - int(start, 16))
    assert heap
    return heap


@pytest.mark.release
def test_a_value_that_was_set_and_used_is_on_no_heap(lab, keyweir):
    """Stored values have locked pages of their own."""
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = "sk-proj-TheFirstValue0123456789abcdefghij"
    box = keyweir.start(allow=[api.name], secrets=["OPENAI_API_KEY"])
    long_key = KEY * 20  # the allocator overwrites the start of a freed block
    result = keyweir("secret", "set", box.id, "OPENAI_API_KEY", input=long_key)
    assert result.returncode == 0, result.stderr
    for version in "--http1.1", "--http2":
        box.sh(f'curl -sS {version} {api.url} -H "X-Api-Key: $OPENAI_API_KEY"', check=True)
    assert [request.headers["X-Api-Key"] for request in api.requests] == [long_key] * 2
    processes = map(psutil.Process, (box.pid, box.netd_pid, box.gate_pid))
    assert {p.name(): heap_of(p).count(KEY.encode()) for p in processes} == {
        "keyweir": 0,
        "keyweir-netd": 0,
        "keyweir-gate": 0,
    }


@pytest.mark.release
def test_the_wiping_free_survives_a_library_whose_lookup_failed_first(keyweir):
    """Preloaded libraries look for optional functions before anything has been freed."""
    source = """#include <dlfcn.h>
        __attribute__((constructor)) void probe(void) { dlsym(0, "absent"); dlsym(0, "open"); }"""
    library = keyweir.scratch / "probe.so"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", library], input=source.encode(), check=True)
    keyweir.env["LD_PRELOAD"] = str(library)
    assert keyweir("--version").returncode == 0
