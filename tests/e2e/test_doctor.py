"""`keyweir doctor`, on this host and on one that lacks things."""
import pytest

from lab import BUILD

SYSTEMS = {
    "ID=debian": "On Debian: sudo apt install skopeo",
    'ID=linuxmint\nID_LIKE="ubuntu debian"': "On Ubuntu: sudo apt install skopeo",
    "ID=fedora": "On Fedora: sudo dnf install skopeo",
}


@pytest.mark.both_users
def test_a_host_that_runs_the_tests_lacks_nothing(keyweir):
    result = keyweir("doctor")
    assert result.returncode == 0 and "MISSING" not in result.stdout, result.stdout
    assert "ok      nftables" in result.stdout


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
