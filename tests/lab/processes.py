"""The end of processes, as psutil knows them."""
import contextlib

import psutil

from .waiting import wait_for


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def await_end(processes):
    wait_for(lambda: not any(map(is_running, processes)), "every process to end")


def kill_supervisor(supervisor):
    """As a crash would. Also waits for its helpers, which the kernel ends a moment later."""
    processes = []
    with contextlib.suppress(psutil.NoSuchProcess):  # it may end by itself at any moment
        processes = [supervisor, *supervisor.children(recursive=True)]
        supervisor.kill()
    await_end(processes)
