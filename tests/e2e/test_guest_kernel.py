"""What the guest's kernel offers beyond the basics. test_containers.py runs the engines."""
import subprocess

import pytest

from lab import REPOSITORY, debian

pytestmark = pytest.mark.vm


def test_io_uring_32_bit_programs_and_fuse_serve_an_ordinary_user(keyweir):
    source = REPOSITORY / "tests/lab/ring_nop.c"
    subprocess.run(["cc", "-o", keyweir.folder / "ring_nop", source], check=True)
    (package,) = debian.package_files("libc6-i386").iterdir()
    subprocess.run(["dpkg-deb", "--extract", package, keyweir.folder], check=True)
    result = keyweir.run(
        "./ring_nop && lib32/ld-linux.so.2 lib32/libc.so.6 && : <>/dev/fuse && : <>/dev/net/tun",
        user="agent",
        volumes=[".:/app"],
        workdir="/app",
    )
    assert result.returncode == 0 and result.stdout.startswith("42\nGNU C Library"), result


def test_a_cgroup_that_the_guest_makes_is_within_its_quotas(keyweir):
    box = keyweir.detach(memory="64M")
    box.sh("cd /sys/fs/cgroup && echo +memory >cgroup.subtree_control && mkdir small large")
    box.sh("echo 4M >/sys/fs/cgroup/small/memory.max")
    hog = "echo 0 >/sys/fs/cgroup/{}/cgroup.procs && exec tail /dev/zero"
    small = box.exec(hog.format("small"))
    assert small.returncode == 137 and "of memory" not in small.stderr, "its own limit"
    large = box.exec(hog.format("large"))
    assert large.returncode == 137 and "64M of memory" in large.stderr
    assert box.sh("echo alive") == "alive\n"
