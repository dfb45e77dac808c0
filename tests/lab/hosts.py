"""Hosts that differ: their sysctls, a kernel without IPv6, and a resolver that changes.

A laptop on which a VPN comes up halfway:

    etc = Etc(lab, keyweir)                     # before the sandbox starts
    box = keyweir.start("run", allow=[...])     # or keyweir.detach
    inherit_sysctls(box.pid, VPN)               # the supervisor's pid
    ...
    etc.switch_resolver()

A new namespace takes its IPv4 settings from the machine's first one, which no test may change. So
`inherit_sysctls` writes them where they would have arrived, and the nested machine shows the rest.
"""
import contextlib
import itertools
import os
import pathlib
import shlex
import subprocess

from .namespace import Namespace
from .resolver import Resolver

VPN = {"ipv4/conf/all/src_valid_mark": 1}
NO_IPV6 = {"ipv6/conf/all/disable_ipv6": 1, "ipv6/conf/default/disable_ipv6": 1}
# Its sockets fail as on a kernel that was booted with ipv6.disable=1. For `keyweir.prefix`.
WITHOUT_IPV6_SOCKETS = [
    "/usr/bin/python3",
    "-c",
    """
import ctypes, errno, os, socket, sys
class Comparison(ctypes.Structure):
    _fields_ = [("index", ctypes.c_uint), ("operator", ctypes.c_int),
                ("value", ctypes.c_uint64), ("unused", ctypes.c_uint64)]
ALLOW, FAIL, EQUAL = 0x7FFF0000, 0x50000, 4
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call = seccomp.seccomp_syscall_resolve_name(b"socket")
is_ipv6 = ctypes.byref(Comparison(0, EQUAL, socket.AF_INET6))
assert seccomp.seccomp_rule_add_array(rules, FAIL | errno.EAFNOSUPPORT, call, 1, is_ipv6) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[1], sys.argv[1:])
""",
]


def set_sysctls(namespace, settings):
    """`settings` has paths below /proc/sys/net."""
    with namespace.entered():
        for name, value in settings.items():
            pathlib.Path("/proc/sys/net", name).write_text(str(value))


def inherit_sysctls(supervisor_pid, settings):
    """Sets them in the gate's namespace of a running `run`, `wrap` or `attach`."""
    (path,) = filter(_is_namespace, pathlib.Path(f"/proc/{supervisor_pid}/fd").iterdir())
    with contextlib.closing(Namespace(path=path)) as namespace:
        set_sysctls(namespace, settings)


def _is_namespace(fd):
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(fd).startswith("net:")
    return False


class Etc:
    """Gives all that `keyweir` runs from now on an /etc of its own, and no `upstream.dns`.

    Change `resolv_conf` and `hosts`, which are paths, in any way. `folder` is that /etc.
    """

    def __init__(self, lab, keyweir):
        self._lab = lab
        self._numbers = itertools.count(54)
        self.resolver = lab.dns
        layers = lab.folder / "etc"
        layers.mkdir()
        script = f"""
            mount -t tmpfs etc {layers}; mkdir {layers}/upper {layers}/work
            mount -t overlay -o lowerdir=/etc,upperdir={layers}/upper,workdir={layers}/work etc /etc
            echo; exec sleep infinity
        """
        holder = lab.host.popen(["unshare", "-m", "sh", "-ec", script], stdout=subprocess.PIPE)
        with holder.stdout:
            assert holder.stdout.readline(), "cannot lay an overlay over /etc"
        self.folder = pathlib.Path(f"/proc/{holder.pid}/root/etc")
        self.resolv_conf, self.hosts = self.folder / "resolv.conf", self.folder / "hosts"
        self.replace(self.resolv_conf, f"nameserver {lab.dns.address}\n")
        self.replace(self.hosts, "127.0.0.1 localhost\n")
        del keyweir.config["upstream"]["dns"]
        # Entering a mount namespace leads to its root, so the folder is chosen again.
        enter = shlex.join(["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"])
        keyweir.host_prefix = ["sh", "-c", f'exec {enter} env -C "$PWD" -u PWD "$@"', "sh"]

    @staticmethod
    def replace(path, text):
        """Renames a new file over it."""
        path.with_name("new").write_text(text)
        path.with_name("new").chmod(0o644)
        path.with_name("new").replace(path)

    def new_resolver(self):
        """One more that serves the lab's zone. No file names it yet."""
        address = f"192.0.2.{next(self._numbers)}"
        self._lab.internet.ip(f"address add {address}/24 dev lab\n")
        resolver = Resolver(self._lab.internet, address, like=self._lab.dns)
        for server in resolver.servers:
            self._lab.callback(server.close)
        return resolver

    def switch_resolver(self, write=None):
        """Names a new resolver, which it returns, and silences the one before.

        `write(path, text)` changes resolv.conf; by default a new file is renamed over it.
        """
        old, self.resolver = self.resolver, self.new_resolver()
        (write or self.replace)(self.resolv_conf, f"nameserver {self.resolver.address}\n")
        old.tamper = lambda reply: None
        return self.resolver
