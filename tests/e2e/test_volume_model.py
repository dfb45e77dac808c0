"""A volume behaves as a disk does: the same random file operations give the same results in a
shared volume, a private one and the guest's own ext4. tests/lab/random_files.c runs them.

To try other seeds, set KEYWEIR_SEEDS to a range such as 100-200, and run the slow tests."""
import os
import random
import re
import subprocess

import pytest

from lab import REPOSITORY

pytestmark = pytest.mark.vm
FIRST_SEED, LAST_SEED = map(int, os.environ.get("KEYWEIR_SEEDS", "10-29").split("-"))
PLAIN_NAMES = "abcfgh"
DESCRIPTOR_LIMIT = 1024  # the least with which the gate starts


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "random_files"
    path.parent.chmod(0o755)
    subprocess.run(["cc", "-O2", "-o", path, REPOSITORY / "tests/lab/random_files.c"], check=True)
    return path


def plant(folder, chance, names, depth=0):
    """Makes a tree with the names that the program uses."""
    folder.mkdir(parents=True)
    folder.chmod(chance.choice([0o755, 0o755, 0o2775]))
    for name in names[:3]:
        if depth < 3 and chance.random() < 0.8 - depth / 4:
            plant(folder / name, chance, names, depth + 1)
    for name in names[3:]:
        if names == PLAIN_NAMES and chance.random() < 0.1:
            (folder / name).symlink_to(chance.choice(names))
        elif chance.random() < 0.7:
            (folder / name).write_bytes(b"A=1\n" * chance.choice([0, 9, 1024, 4000]))
            (folder / name).chmod(chance.choice([0o644, 0o755, 0o444]))
        else:
            continue
        os.utime(folder / name, (1000, 1000), follow_symlinks=False)


def plant_volumes(keyweir, seeds, held, names):
    for volume in "start", "shared", "private":
        for seed in seeds:
            top = keyweir.folder / volume / str(seed)
            plant(top, random.Random(seed), names)
            (top / "held").mkdir()
            for number in range(held):
                (top / f"held/{number}").write_text(f"file {number}")
                os.utime(top / f"held/{number}", (1000, 1000))
    keyweir.own(keyweir.folder)


def tree_on_host(program, folder):
    return subprocess.check_output([program, folder, "0", "0"], text=True).splitlines()


def tree_in(output):
    return [line for line in output if line.startswith("tree ")]


def as_applied(tree):
    """`apply` makes a new file for each name."""
    return [re.sub(r" (links|mtime)=\S+", "", line) for line in tree]


def assert_same(got, expected, what):
    """Shows only the first difference, from which all later ones follow."""
    for number, (line, wanted) in enumerate(zip(got, expected)):
        before = "\n".join(expected[max(0, number - 10) : number])
        assert line == wanted, f"{what}, after:\n{before}\ngot:    {line}\nwanted: {wanted}"
    assert len(got) == len(expected), what


def run_on_each(keyweir, program, seeds, steps, held=0, names=()):
    """Checks what the guest sees, and returns the output of each seed."""
    plant_volumes(keyweir, seeds, held, names or PLAIN_NAMES)
    # The guest's root is an overlay, so its disk is mounted again.
    script = f"""
        set -e; ulimit -n 2048
        mkdir /disk; mount -t ext4 /dev/$(ls /proc/fs/ext4) /disk; cp -a /start /disk/start
        for seed in {' '.join(map(str, seeds))}; do
            for top in /disk/start /shared /private; do
                echo ---; /tools/random_files $top/$seed $seed {steps} {' '.join(names)}
            done
        done
    """
    volumes = ["./start:/start:ro", "./shared:/shared", "./private:/private:private"]
    tools = f"{keyweir.reachable(program.parent)}:/tools:ro"
    result = keyweir.run(script, volumes=[*volumes, tools], options=["--id", "model"])
    assert result.returncode == 0, result.stderr
    outputs = [text.splitlines() for text in result.stdout.split("---\n")[1:]]
    assert len(outputs) == 3 * len(seeds)
    for seed, disk, shared, private in zip(seeds, outputs[0::3], outputs[1::3], outputs[2::3]):
        assert disk[0] == f"held {held}"
        assert sum(" = E" not in line for line in disk[:steps]) > steps / 4, "most steps fail"
        assert_same(shared, disk, f"seed {seed}, shared")
        assert_same(private, disk, f"seed {seed}, private")
    return outputs[0::3]


def compare(keyweir, program, seeds, steps, held=0):
    outputs = run_on_each(keyweir, program, seeds, steps, held)

    def on_host(volume, seed):
        return tree_on_host(program, keyweir.folder / volume / str(seed))

    for seed, disk in zip(seeds, outputs):
        assert_same(on_host("shared", seed), tree_in(disk), f"seed {seed}, shared, on the host")
        assert_same(on_host("private", seed), on_host("start", seed), f"seed {seed}, before apply")

    applied = keyweir("apply", "model")
    assert applied.returncode == 0, applied.stderr
    for seed, disk in zip(seeds, outputs):
        assert_same(
            as_applied(on_host("private", seed)),
            as_applied(tree_in(disk)),
            f"seed {seed}, after apply",
        )


def test_volumes_match_the_disk(keyweir, program):
    compare(keyweir, program, seeds=[1], steps=1500)


@pytest.mark.slow
def test_more_files_may_be_open_than_the_host_allows(keyweir, program):
    keyweir.prefix = ["prlimit", f"--nofile={DESCRIPTOR_LIMIT}"]
    compare(keyweir, program, seeds=[2], steps=5000, held=DESCRIPTOR_LIMIT + 200)


@pytest.mark.slow
@pytest.mark.both_users
def test_volumes_match_the_disk_for_many_seeds(keyweir, program):
    compare(keyweir, program, seeds=range(FIRST_SEED, LAST_SEED + 1), steps=2000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "names",
    [
        "a .git hooks config HEAD g",
        "a b .ssh .env .npmrc x.pem",
        ".git modules refs config HEAD commondir",
        "objects a refs HEAD .env.local id_rsa",
    ],
)
def test_a_guest_does_not_notice_what_is_shadowed(keyweir, program, names):
    seeds = range(FIRST_SEED, LAST_SEED + 1, 2)
    run_on_each(keyweir, program, seeds, steps=2000, names=names.split())
