"""`keyweir doctor`, on this host and on one that lacks things."""
import shutil

import pytest

from lab import BUILD, Keyweir
from lab.nested import run_nested

GATE = "a lookup, a request and a refusal through a real gate"
SYSTEMS = {
    "ID=debian": "On Debian: sudo apt install skopeo",
    'ID=linuxmint\nID_LIKE="ubuntu debian"': "On Ubuntu: sudo apt install skopeo",
    "ID=fedora": "On Fedora: sudo dnf install skopeo",
}


@pytest.mark.both_users
def test_a_host_that_runs_the_tests_lacks_nothing(keyweir):
    result = keyweir("doctor")
    assert result.returncode == 0 and "MISSING" not in result.stdout, result.stdout
    assert "ok      nftables" in result.stdout and f"ok      {GATE}" in result.stdout


def test_a_gate_that_passes_nothing_is_found(tmp_path):
    for program in BUILD.glob("keyweir*"):
        if program.is_file():
            shutil.copy(program, tmp_path)
    (tmp_path / "keyweir-gate").write_text("#!/bin/sh\necho this gate is broken >&2; exit 1\n")
    with Keyweir(build=tmp_path) as keyweir:
        result = keyweir("doctor")
    assert result.returncode == 1 and f"MISSING {GATE}" in result.stdout, result.stdout
    assert "the sandbox did not start" in result.stdout


@pytest.mark.vm
@pytest.mark.slow
@pytest.mark.parametrize("kernel_options", ["ipv6.disable_ipv6=1", "ipv6.disable=1"])
def test_on_a_machine_with_a_vpns_sysctls_and_no_ipv6(kernel_options):
    """Only here can a test change the first namespace, whose settings all later ones inherit."""
    settings = "src_valid_mark=1 rp_filter=1 forwarding=1 arp_ignore=2 arp_filter=1 log_martians=1"
    script = [
        "mount -t tmpfs shm /dev/shm -o X-mount.mkdir",
        *(f"sysctl -q net.ipv4.conf.{w}.{s}" for w in ("all", "default") for s in settings.split()),
        "$KEYWEIR_BUILD/keyweir doctor",
        "$KEYWEIR_BUILD/keyweir selftest address-of-name-ipv6 udp-on-tcp-port sidecar",
    ]
    result = run_nested("; ".join(script), kernel_options=kernel_options)
    assert f"ok      {GATE}" in result.stdout, result.stdout
    assert result.returncode == 0 and "6 passed, 1 skipped" in result.stdout, result.stdout


@pytest.mark.parametrize("release", SYSTEMS, ids=["debian", "mint", "fedora"])
def test_each_lack_is_named_with_this_systems_fix(keyweir, release):
    script = f"""
        mount --bind {keyweir.write("os-release", release)} /etc/os-release
        mount --bind /dev/null "$(command -v skopeo)"; mount -t tmpfs none /dev/net
        KEYWEIR_KERNEL_SOURCE=/missing exec {BUILD}/keyweir doctor
    """
    result = keyweir.namespace.run("unshare", "--mount", "sh", "-ec", script, check=False)
    assert result.returncode == 1 and result.stdout.count("MISSING") == 3, result
    assert SYSTEMS[release] in result.stdout and result.stdout.count("install skopeo") == 1
    assert "modprobe tun" in result.stdout and "KEYWEIR_KERNEL_SOURCE" in result.stdout


def test_forbidden_namespaces_are_explained(keyweir):
    script = f"echo 0 >/proc/sys/user/max_user_namespaces; exec {BUILD}/keyweir doctor"
    result = keyweir.namespace.run("unshare", "-Ur", "sh", "-ec", script, check=False)
    assert result.returncode == 1 and "user.max_user_namespaces" in result.stdout, result
