"""The Sandboxfile is found from a subfolder, unless somebody else could have put it there."""
import os

import pytest

from lab import sandboxfile

STRANGER = 4343


@pytest.fixture
def sub(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(env={"FROM": "above"}, hide=["./private"]))
    keyweir.write("private", "mine")
    return keyweir.write("sub/deeper/file", "").parent


def wrap(keyweir, folder, script, *options):
    return keyweir("wrap", *options, "--", "sh", "-c", script, cwd=folder)


def test_the_nearest_file_is_used_and_named(keyweir, sub):
    result = wrap(keyweir, sub, "echo $FROM $PWD; cat ../../private")
    assert result.stdout == f"above {sub}\n"
    assert result.stderr.count(f"using {keyweir.folder}/Sandboxfile") == 1
    assert "using" not in keyweir("check").stderr
    nearer = keyweir.write("sub/Sandboxfile.yml", sandboxfile(allow=["a.example"]))
    explained = keyweir("explain", "a.example", cwd=sub)
    assert explained.returncode == 0 and f"using {nearer}" in explained.stderr
    assert keyweir("init", cwd=sub).returncode == 0 and (sub / "Sandboxfile").exists()


def test_a_complete_command_line_gains_nothing_from_above(keyweir, sub):
    result = wrap(keyweir, sub, "echo ${FROM-nothing}", "--allow", "a.example")
    assert result.stdout == "nothing\n" and f"{keyweir.folder}/Sandboxfile" in result.stderr
    assert wrap(keyweir, sub, "echo $FROM", "--allow", "a.example", "test").stdout == "above\n"
    assert "using" not in keyweir("run", "--image", "./absent", cwd=sub).stderr
    assert "using" in keyweir("run", "--allow", "a.example", cwd=sub).stderr


def link_of_stranger(file):
    file.rename(file.with_name("other"))
    file.symlink_to("other")
    os.lchown(file, STRANGER, STRANGER)


def shared_with_group(file):
    os.chown(file, 0, STRANGER)
    file.chmod(0o664)


@pytest.mark.parametrize(
    "change",
    [
        lambda file: os.chown(file, STRANGER, STRANGER),
        lambda file: os.chown(file.parent, STRANGER, STRANGER),
        lambda file: file.parent.chmod(0o1777),
        lambda file: file.chmod(0o666),
        lambda file: file.with_name("Sandboxfile.yml").touch(),
        lambda file: (file.unlink(), os.mkfifo(file)),
        link_of_stranger,
        shared_with_group,
    ],
)
def test_a_file_that_another_could_have_planted_is_not_used(keyweir, sub, change):
    change(keyweir.folder / "Sandboxfile")
    result = wrap(keyweir, sub, "echo ran")
    assert (result.returncode, result.stdout) == (2, "") and "is not used" in result.stderr
    assert keyweir("explain", "--allow", "a.example", "a.example", cwd=sub).returncode == 0


def test_ones_own_group_may_write(keyweir, sub):
    keyweir.folder.chmod(0o775)
    (keyweir.folder / "Sandboxfile").chmod(0o664)
    assert keyweir("check", cwd=sub).returncode == 0


def test_a_strangers_file_in_a_folder_for_all_is_not_used_from_there_either(keyweir, sub):
    os.chown(keyweir.folder / "Sandboxfile", STRANGER, STRANGER)
    assert keyweir("check").returncode == 0
    keyweir.folder.chmod(0o1777)
    assert "is not used" in keyweir("check").stderr
    assert keyweir("check", "-f", "Sandboxfile").returncode == 0


def test_a_sandbox_cannot_drop_restrictions_with_a_nearer_file(keyweir, sub):
    assert wrap(keyweir, sub, "echo 'sandboxes: {test: {}}' >../Sandboxfile").returncode == 0
    result = wrap(keyweir, sub, "cat ../../private")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"take the place of {keyweir.folder}/Sandboxfile" in result.stderr
    assert keyweir("trust", cwd=sub).returncode == 0
    assert wrap(keyweir, sub, "cat ../../private").stdout == "mine"


def test_a_sandbox_cannot_get_a_wider_file_by_removing_the_nearer(keyweir, sub):
    keyweir.write("sub/Sandboxfile", sandboxfile(env={"FROM": "nearer"}))
    assert wrap(keyweir, sub, "echo $FROM").stdout == "nearer\n"
    assert keyweir("trust").returncode == 0
    assert wrap(keyweir, keyweir.folder, "rm sub/Sandboxfile").returncode == 0
    result = wrap(keyweir, sub, "echo $FROM")
    assert (result.returncode, result.stdout) == (2, "")
    assert "sub/Sandboxfile is gone" in result.stderr
    assert "is gone" in keyweir("trust", cwd=sub).stdout
    assert wrap(keyweir, sub, "echo $FROM").stdout == "above\n"


def test_a_file_that_a_sandbox_puts_above_needs_approval(keyweir):
    sub = keyweir.write("sub/file", "").parent
    script = "echo 'sandboxes: {a: {network: {allow: [b.example]}}}' >../Sandboxfile"
    assert wrap(keyweir, sub, script, "--allow", "a.example").returncode == 0
    result = wrap(keyweir, sub, "echo ran")
    assert (result.returncode, result.stdout) == (2, "") and "b.example" in result.stderr
