"""What a process holds, and what the lab's host has."""
import collections
import os
import pathlib
import re

from .processes import ask_each

Usage = collections.namedtuple("Usage", "kib peak_kib descriptors")


def usage_of(pid):
    """`kib` is its own resident memory; `peak_kib` counts mapped programs too."""
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: rest for name, *rest in map(str.split, lines)}
    sizes = (int(status[name][0]) for name in ("RssAnon:", "VmHWM:"))
    return Usage(*sizes, len(os.listdir(f"/proc/{pid}/fd")))


def usage_by_program(supervisor_pid):
    """The Usage of each of keyweir's processes in one sandbox, by the name of its program."""
    names = ask_each(supervisor_pid, lambda process: os.path.basename(process.exe()))
    return {name: usage_of(p.pid) for p, name in names.items() if name.startswith("keyweir")}


def host_state(lab, keyweir):
    commands = (
        "ip -o link",
        "ip route show table all",
        "ip rule",
        "nft list ruleset",
        "sysctl net.ipv4.ip_forward",
    )
    # Tests that run beside this one share its mounts, and make some in folders of their own.
    own = keyweir.folder.parent
    others = re.compile(rf" {re.escape(str(own.parent))}/(?!{re.escape(own.name)}/)(kw|lab)-")
    mounts = lab.host.run("cat", "/proc/mounts").stdout.splitlines()
    return [
        *(lab.host.run(*command.split()).stdout for command in commands),
        [mount for mount in mounts if not others.search(mount)],
    ]
