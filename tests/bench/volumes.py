"""The file server beside Debian's virtiofsd, under the same engine, kernel, init and image."""
import argparse
import collections
import contextlib
import io
import json
import pathlib
import resource
import shutil
import subprocess
import tarfile
import time

from lab import BUILD, Keyweir
from lab.debian import plain_root

from .report import report

FILES, FILES_PER_FOLDER = 50_000, 25
# virtiofsd holds a descriptor for each file that the guest knows, and fails when it runs out.
COMPARED_FILES = min(FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1] * 3 // 4)
PACKAGES, FILES_PER_PACKAGE = 50, 40
LARGE_MIB = 512
DROP_CACHES = "sync; echo 3 >/proc/sys/vm/drop_caches"
STATUS = 'test -z "$(git -C {} status -s 2>&1)"'
# Each is a title, a preparation that is not timed, and the command.
WORK = [
    (f"git status, {COMPARED_FILES} files", DROP_CACHES, STATUS.format("compared")),
    ("git status again", STATUS.format("compared") + "; sleep 2", STATUS.format("compared")),
    (
        "npm install",
        f"rm -rf project/node_modules; {DROP_CACHES}",
        "cd project && npm install --offline --no-audit --no-fund --no-package-lock",
    ),
    ("a large write", "rm -f large", f"dd if=/dev/zero of=large bs=1M count={LARGE_MIB}"),
    ("a large read", DROP_CACHES, "dd if=large of=/dev/null bs=1M"),
]


def make_repository(folder, count):
    for number in range(count):
        group = number // FILES_PER_FOLDER
        path = folder / f"part{group // 40}/folder{group}/source-file-{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"export const n = {number};\n")
    time.sleep(1)  # git distrusts a file that is as young as its index
    git = "git -c user.name=A -c user.email=a@example.com -c gc.auto=0"
    script = f"{git} init -q; {git} add .; {git} commit -qm all"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def make_project(folder):
    folder.mkdir()
    for number in range(PACKAGES):
        files = {f"lib/{n % 4}/{n}.js": f"// {n}\n" * 300 for n in range(FILES_PER_PACKAGE)}
        files["package.json"] = json.dumps({"name": f"p{number}", "version": "1.0.0"})
        with tarfile.open(folder / f"p{number}.tgz", "w:gz") as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(f"package/{name}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
    needs = {f"p{number}": f"file:p{number}.tgz" for number in range(PACKAGES)}
    (folder / "package.json").write_text(json.dumps({"dependencies": needs}))


def build_with_virtiofsd(scratch, source):
    build = scratch / "build"
    build.mkdir()
    for program in BUILD.glob("keyweir*"):
        shutil.copy(program, build)
    shim, library = pathlib.Path(__file__).with_name("virtiofsd_shim.c"), build / "accept.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, shim], check=True)
    defines = f'-DLIBRARY="{library}"', f'-DSOURCE="{source}"'
    subprocess.run(["cc", *defines, "-o", build / "keyweir-share", shim], check=True)
    return build


def seconds(box, preparation, command):
    """By the guest's clock. `exec` would add the time for a sync."""
    timed = f"a=$(date +%s%N); ({command}) >/dev/null; echo $(($(date +%s%N) - a))"
    return int(box.sh(f"set -e; cd /app; {preparation}; {timed}")) / 1e9


def own_memory(process):
    """In bytes, with its program and libraries, but without the guest's memory."""
    return sum(part.rss for part in process.memory_maps() if "memfd:" not in part.path)


def report_memory(box):
    server = box.process("keyweir-share")
    box.sh(f"{DROP_CACHES}; ls /app")
    before = own_memory(server)
    known = int(box.sh("find /app/repository -size -9999 | wc -l"))
    report("the server's memory, idle (RSS)", [before / (1 << 20)], "MiB")
    report("... for each file known", [(own_memory(server) - before) / known], "B")
    inspector = box.process("keyweir-inspect").memory_full_info().pss
    report("the inspector's memory, idle (PSS)", [inspector / (1 << 20)], "MiB")
    box.kill()


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench volumes", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the rows whose title has this text")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Keyweir())
        volume = ours.folder / "0"
        make_repository(volume / "repository", FILES)
        make_repository(volume / "compared", COMPARED_FILES)
        make_project(volume / "project")
        theirs = stack.enter_context(Keyweir(build=build_with_virtiofsd(ours.scratch, ours.folder)))
        keys = dict(image=str(plain_root("git", "npm")), volumes=[f"{volume}:/app"], memory="2G")
        report_memory(ours.detach(**keys))
        (volume / "large").write_bytes(bytes(LARGE_MIB << 20))
        for title, *work in (row for row in WORK if options.only in row[0]):
            times = collections.defaultdict(list)
            for keyweir in (ours, theirs) * options.rounds:
                box = keyweir.detach(**keys)
                times[keyweir].append(seconds(box, *work))
                box.kill()
            report(f"{title}, virtiofsd", times[theirs], "s")
            report(f"{title}, keyweir", times[ours], "s", times[theirs], "virtiofsd")
        if COMPARED_FILES < FILES:
            box, status = ours.detach(**keys), STATUS.format("repository")
            alone = [seconds(box, DROP_CACHES, status) for _ in range(options.rounds)]
            report(f"git status, {FILES} files, keyweir", alone, "s")


if __name__ == "__main__":
    main()
