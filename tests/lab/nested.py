"""A machine under QEMU's emulation that has real KVM, and this host's files, read-only.

It is how our own VMM is tested on a host without hardware virtualisation.
"""
import contextlib
import pathlib
import re
import shlex
import shutil
import subprocess
import tempfile

from .cache import cache_home, cached
from .namespace import Namespace
from .program import BUILD, REPOSITORY
from .unpacked import debian_package
from .waiting import wait_for

BOOT_MODULES = (
    "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci fuse virtiofs"
).split()
LATER_MODULES = (
    "kvm-amd tun veth overlay nft_tproxy nft_limit nft_log nfnetlink_log nft_reject_inet virtio_net"
    " nft_redir nft_ct nft_fib_inet nft_chain_nat nf_conntrack_netlink"
)
MACHINE = """qemu-system-x86_64 -M q35,memory-backend=m -accel tcg -cpu max -m 3G
-object memory-backend-memfd,id=m,size=3G,share=on -device vhost-user-fs-pci,chardev=c,tag=host
-nodefaults -display none -no-reboot -serial stdio"""
END = "nested exit status"
INIT = """#!/busybox sh
for module in {boot_modules}; do /busybox insmod /$module.ko; done
/busybox mount -t virtiofs -o ro host /host
/busybox mount -t tmpfs run /host/run
/busybox cp /job /host/run/job
exec /busybox switch_root /host /bin/sh /run/job
"""
JOB = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/run/tmp
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mkdir -m 1777 /run/tmp /dev/pts; mount -t devpts pts /dev/pts
modprobe -d {kernel} -a {modules}
cd {folder} && env {command} </dev/null 2>&1 | cat
echo o >/proc/sysrq-trigger; sleep 60
"""


def _kernel():
    depends = subprocess.check_output(
        ["apt-cache", "depends", "linux-image-cloud-amd64"], text=True
    )
    name = re.search(r"linux-image-(\S+-cloud-amd64)", depends.split("\n", 1)[1])

    def fill(folder):
        shutil.copytree(debian_package(name[0]), folder, dirs_exist_ok=True, symlinks=True)
        subprocess.run(["depmod", "-b", folder, name[1]], check=True)

    return cached(f"nested-{name[1]}", fill)


def _initramfs(folder, kernel, command):
    files = folder / "initramfs"
    (files / "host").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), files)
    for module in BOOT_MODULES:
        shutil.copy(next(kernel.rglob(f"{module}.ko")), files)
    (files / "init").write_text(INIT.format(boot_modules=" ".join(BOOT_MODULES)))
    (files / "init").chmod(0o755)
    (files / "job").write_text(
        JOB.format(
            kernel=shlex.quote(str(kernel)),
            modules=LATER_MODULES,
            folder=shlex.quote(str(REPOSITORY)),
            command=shlex.join(
                [
                    f"XDG_CACHE_HOME={cache_home()}",
                    f"KEYWEIR_BUILD={BUILD}",
                    f"PYTHONPATH={REPOSITORY}/tests",
                    "sh",
                    "-c",
                    f"{command}; echo {END} $?",
                ]
            ),
        )
    )
    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=files, check=True)
    return folder / "initrd"


def _share_files(namespace, folder):
    view, socket = folder / "view", folder / "virtiofs.sock"
    view.mkdir()
    needed = [REPOSITORY, BUILD, cache_home().resolve()]
    above = [parent for path in needed for parent in path.parents]
    steps = [
        shlex.join(["mount", "--bind", "-o", "ro", str(path), f"{view}{path}"])
        for path in sorted({*needed, *filter(pathlib.Path.is_mount, above), pathlib.Path("/")})
    ]
    steps += [
        "mount -t tmpfs run /run",
        shlex.join(
            [
                "exec",
                "/usr/lib/qemu/virtiofsd",
                f"--socket-path={socket}",
                "-o",
                f"source={view},cache=always,sandbox=chroot,log_level=err",
                "--rlimit-nofile=0",
            ]
        ),
    ]
    namespace.popen(["unshare", "--mount", "sh", "-ec", "\n".join(steps)])
    wait_for(socket.exists, "virtiofsd")
    return socket


def _boot(namespace, folder, command, options, kernel_options):
    kernel = _kernel()
    return namespace.popen(
        [
            *MACHINE.split(),
            *options.split(),
            *("-chardev", f"socket,id=c,path={_share_files(namespace, folder)}"),
            *("-kernel", next(kernel.glob("boot/vmlinuz-*"))),
            *("-initrd", _initramfs(folder, kernel, command)),
            *("-append", f"console=ttyS0 loglevel=3 panic=-1 mitigations=off {kernel_options}"),
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def run_nested(command, echo=False, host=None, devices="", cpus=1, kernel_options=""):
    """Runs a line for sh in the repository's folder there. Standard error joins the output.

    With `echo`, each line is also printed as it comes. QEMU runs in the namespace `host`, if
    that is given, and `devices` are more of its arguments.

    Tests keep to one CPU. When another CPU calls on one that has just given its guest an interrupt,
    QEMU 7.2 can deliver the interrupt again, even if it is masked, which may crash that guest.
    """
    output, options = "", f"-smp {cpus} {devices}"
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Namespace()) as namespace:
        machine = _boot(host or namespace, pathlib.Path(name), command, options, kernel_options)
        with machine.stdout as console:
            for line in console:
                if ended := re.search(rf"{END} (\d+)", line):
                    output += line[: ended.start()]
                    return subprocess.CompletedProcess(command, int(ended[1]), output)
                output += line
                if echo:
                    print(line, end="", flush=True)
    raise AssertionError(f"the nested machine stopped early:\n{output}")
