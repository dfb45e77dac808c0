"""A reload applies each change, or refuses it by name."""
import json
import os
import shlex

import pytest

from lab import REPOSITORY, sandboxfile

CHANGES = {
    "agent": "claude",
    "logins": ["claude"],
    "image": "alpine",
    "setup": ["true"],
    "cpus": 2,
    "memory": "1G",
    "disk": "1G",
    "persist": True,
    "user": "nobody",
    "workdir": "/app",
    "env": {"A": "2", "B": "1"},
    "volumes": [".:/app"],
    "ports": ["8080:80"],
    "entrypoint": [],
    "command": "make",
    "timeout": "1h",
    "idle_timeout": "1h",
    "disk_rate": "1M/s",
    "network_rate": "1M/s",
    "hide": ["notes"],
    "expose": ["$C"],
}


def test_each_key_that_cannot_change_is_refused_by_name(lab, keyweir):
    schema = (REPOSITORY / "conf/sandboxfile.schema.json").read_text()
    assert {*CHANGES, "network", "secrets"} == set(
        json.loads(schema)["definitions"]["sandbox"]["properties"]
    )
    origin = lab.origin()
    box = keyweir.start(env={"A": "1", "B": "1"})
    for key, value in [*CHANGES.items(), ("env", None)]:
        keys = {"env": {"A": "1", "B": "1"}, key: value}
        keyweir.write("Sandboxfile", sandboxfile(allow=[origin.name, "*"], **keys))
        result = keyweir("reload", box.id)
        assert result.returncode == 2 and f"a change of '{key}' takes" in result.stderr
    assert box.sh(f"curl {origin.url}").returncode == 6 and not origin.connections
    keyweir.write("Sandboxfile", sandboxfile(allow=[origin.name], env={"B": 1, "A": 1}))
    assert keyweir("reload", box.id).returncode == 0 and box.request(origin.url).status == 200


def test_a_new_host_for_gits_token_is_refused(keyweir):
    keyweir.env["GITHUB_TOKEN"] = "real-value-0123"
    box = keyweir.start(allow=["*"], secrets=["GITHUB_TOKEN@a.example"])
    keyweir.write("Sandboxfile", sandboxfile(allow=["*"], secrets=["GITHUB_TOKEN@b.example"]))
    result = keyweir("reload", box.id)
    assert result.returncode == 2 and "the new host b.example" in result.stderr


@pytest.mark.parametrize("keeps_backup", [False, True])
def test_a_file_that_is_mounted_alone_and_then_replaced_is_refused(lab, keyweir, keeps_backup):
    origin = lab.origin()
    outside = keyweir.write("outside/Sandboxfile", sandboxfile())
    mount = shlex.join(["mount", "--bind", str(outside), str(keyweir.folder / "Sandboxfile")])
    keyweir.prefix = ["unshare", "--mount", "sh", "-ec", f'{mount}; exec "$@"', "sh"]
    box = keyweir.start()
    keyweir.prefix = []
    outside.write_text(sandboxfile(allow=[origin.name]))
    assert keyweir("reload", box.id).returncode == 0 and box.request(origin.url).status == 200
    if keeps_backup:
        outside.rename(f"{outside}~")
    keyweir.write("outside/new", sandboxfile()).rename(outside)
    result = keyweir("reload", box.id)
    assert result.returncode == 2 and "mount the file's folder" in result.stderr


def test_a_changed_host_configuration_is_pointed_out(keyweir):
    config = keyweir.write("host.yaml", "{}")
    box = keyweir.start(options=["--config", config])
    assert keyweir("reload", box.id).stderr == ""
    os.utime(config, (0, config.stat().st_mtime + 3600))
    assert "host configuration has changed" in keyweir("reload", box.id).stderr
