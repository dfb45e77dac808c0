"""Finding processes and awaiting their end. Any may vanish between two questions about it."""
import contextlib

import psutil

from .waiting import wait_for


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def ask_each(pid, question):
    """The answers of `pid` and all below it, by process, without those that have ended."""
    top, answers = psutil.Process(pid), {}
    for process in top, *top.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if is_running(process):
                answers[process] = question(process)
    return answers


def find(pid, matches):
    """Those of `pid` and all below it that match."""
    return [process for process, is_match in ask_each(pid, matches).items() if is_match]


def find_named(pid, *starts):
    return find(pid, lambda process: process.name().startswith(starts))


def await_end(processes):
    wait_for(lambda: not any(map(is_running, processes)), "every process to end")


def kill_supervisor(supervisor):
    """As a crash would. Also waits for its helpers, which the kernel ends a moment later."""
    processes = []
    with contextlib.suppress(psutil.NoSuchProcess):  # it may end by itself at any moment
        processes = [supervisor, *supervisor.children(recursive=True)]
        supervisor.kill()
    await_end(processes)
