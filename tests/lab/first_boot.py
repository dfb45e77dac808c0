"""Boots one guest, so that its root and kernel are cached before the tests that need them.

Usage: python3 -m lab.first_boot PID. It gives up if process PID ends first.
"""
import os
import select
import sys

from .program import Keyweir


def main(caller):
    with Keyweir() as keyweir:
        process = keyweir.popen(
            *keyweir.arguments("run", "true"), stderr=None, start_new_session=True
        )
        try:
            select.select([os.pidfd_open(caller), os.pidfd_open(process.pid)], [], [])
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)
        return process.wait()


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
