"""The confinement of keyweir's processes, and what a reload or a failure does."""
from ..edits import returns
from ..row import PACKET, defence

ROWS = [
    defence(
        "a reload takes effect",
        "reload",
        PACKET,
        returns("supervisor_reload", "*$2 = NULL, RESULT_OK"),
    ),
    defence(
        "seccomp",
        "gate-seccomp",
        "no seccomp filter",
        returns("lockdown_filter_syscalls", "RESULT_OK"),
    ),
    defence(
        "capabilities are dropped",
        "gate-capabilities",
        "has capabilities",
        returns("lockdown_drop_capabilities", "RESULT_OK"),
    ),
    defence(
        "the gate's empty root",
        "gate-files",
        "not empty",
        returns("lockdown_drop_files", "RESULT_OK"),
    ),
    defence(
        "the gate's own network",
        "gate-route",
        "has a route",
        returns("leave_host_network", "true"),
    ),
    defence(
        "children die with keyweir",
        "dead-keyweir",
        "outlived keyweir",
        returns("die_with_parent", "true"),
        returns("die_with_supervisor"),
    ),
    defence("a dial waits for its record", "full-log", PACKET, returns("broker_flush", "true")),
    defence(
        "a pull gets few variables",
        "pull-variables",
        "skopeo got the key",
        returns("image_pull_environment", "(const char **)environ"),
    ),
]
