"""This build beside that of an earlier commit, in one run: start, a request's CPU, and memory."""
import argparse
import io
import os
import pathlib
import subprocess
import tarfile

from lab import Keyweir, Lab
from lab.cache import cached

from . import loads, start
from .gate import compare
from .origins import LOAD_CPU, Origins
from .proxies import start_keyweir
from .report import report

TOP = pathlib.Path(__file__).parents[2]
STARTS_PER_ROUND = 10
BOOTS_PER_ROUND = 3


def git(*arguments):
    return subprocess.check_output(["git", "-c", f"safe.directory={TOP}", "-C", TOP, *arguments])


def build_of(commit):
    def build(folder):
        tarfile.open(fileobj=io.BytesIO(git("archive", commit))).extractall(folder)
        configure = ["cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja"]
        for command in configure, ["cmake", "--build", folder / "build"]:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return cached(f"build-{commit}", build) / "build"


def compare_starts(ours, earlier, name, rounds):
    def in_turns(measure, count, how="wrap"):
        return zip(*((measure(ours, how), measure(earlier, how)) for _ in range(count)))

    for how, count in ("wrap", STARTS_PER_ROUND), ("run", BOOTS_PER_ROUND):
        for keyweir in ours, earlier:
            start.start_to_exit(keyweir, how)  # fills the caches
        now, before = in_turns(start.start_to_exit, rounds * count, how)
        report(f"{how} -- true, {name}", before, "ms")
        report(f"{how} -- true, this build", now, "ms", before, name)
    now, before = ([memory.idle for memory in side] for side in in_turns(start.memory_of, rounds))
    report(f"keyweir's processes, idle (PSS), {name}", before, "MiB")
    report("keyweir's processes, idle (PSS), this build", now, "MiB", before, name)


def compare_requests(lab, ours, earlier, name, rounds):
    origins = Origins(lab)
    os.sched_setaffinity(0, {LOAD_CPU})
    proxies = [start_keyweir(ours, origins, "this build"), start_keyweir(earlier, origins, name)]
    for title, site, options, count in (
        ("HTTP/1.1", origins.api, ["--h1", "-c32"], None),
        ("HTTP/2", origins.h2, ["-c8", "-m16"], None),
        ("A new connection each", origins.api, ["--h1", "-c8", "-HConnection: close"], 800),
    ):

        def load(proxy):
            return loads.requests(proxy, site, *options, count=count)

        compare(f"{title}: CPU for a request", proxies, load, rounds)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench against", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    commit = git("rev-parse", "--short", f"{options.commit}^{{commit}}").decode().strip()
    build = build_of(commit)
    with Lab() as lab, Keyweir(lab) as ours, Keyweir(lab, build=build) as earlier:
        lab.origin("api.openai.com")
        ours.env["OPENAI_API_KEY"] = earlier.env["OPENAI_API_KEY"] = "sk-for-the-benchmark"
        compare_starts(ours, earlier, commit, options.rounds)
    with Lab() as lab, Keyweir(lab) as ours, Keyweir(lab, build=build) as earlier:
        compare_requests(lab, ours, earlier, commit, options.rounds)


if __name__ == "__main__":
    main()
