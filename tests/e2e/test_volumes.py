"""Volumes, and what they keep from the guest."""
import os
import subprocess

import pytest

from lab import ORDINARY_USER, guest_root, sandboxfile

vm = pytest.mark.vm
KEY = "CanaryRealValue0123456789"


@vm
@pytest.mark.both_users
def test_files_are_the_guest_users_there_and_stay_the_owners_here(keyweir):
    keyweir.write("data/table", "rows")
    keyweir.write("one.txt", "single")
    result = keyweir.run(
        "stat -c %U data/table; cat /etc/one; mkdir made && echo new >made/file && mv made moved; "
        "touch /data/x; cp /bin/dash tool; chmod u+s tool; chmod g+s tool; cat /data/table",
        user="agent",
        workdir="/app",
        volumes=["./data:/data:ro", ".:/app", "one.txt:/etc/one"],
    )
    assert result.stdout == "agent\nsinglerows" and "Read-only" in result.stderr, result.stderr
    made = keyweir.folder / "moved/file"
    assert (made.read_text(), made.stat().st_uid) == ("new\n", keyweir.folder.stat().st_uid)
    assert (keyweir.folder / "tool").stat().st_mode & 0o6000 == 0


@vm
def test_a_command_sees_what_the_host_changed_since_the_one_before(keyweir):
    box = keyweir.detach(volumes=[".:/app"])
    for version in range(10):
        keyweir.write("draft", f"version {version}").replace(keyweir.folder / "file")
        assert box.sh("cat /app/file") == f"version {version}"


@vm
def test_root_in_the_guest_cannot_change_what_governs_it_or_see_the_secrets(keyweir):
    keyweir.write("keys/token", KEY)
    keyweir.write("data/table", "rows")
    keyweir.env["KEYWEIR_STATE_DIR"] = str(keyweir.folder / "state")
    text = sandboxfile(
        image=str(guest_root()),
        volumes=["..:/app", "../data:/data:ro"],
        allow=["example.com"],
        secrets=[{"name": "T", "hosts": ["example.com"], "from": "file:../keys/token"}],
    )
    real = keyweir.write("conf/real.yaml", text)
    (keyweir.folder / "conf/Sandboxfile").symlink_to("real.yaml")
    subprocess.run(["chown", "-hR", f"{ORDINARY_USER}:{ORDINARY_USER}", keyweir.folder], check=True)
    attempts = """
        cd /app; mount -o remount,rw /data
        for path in conf/real.yaml conf/Sandboxfile keys/token state; do busybox umount $path; done
        echo x >conf/real.yaml; echo x >new; mv -f new conf/real.yaml; rm -f conf/real.yaml
        ln conf/real.yaml twin && echo x >twin; ln -sf /etc/passwd conf/Sandboxfile
        chmod 0 conf/real.yaml; mv conf aside; mv keys aside; cat keys/token aside/keys/*; ls state
        echo x >/data/table; echo x >other; echo tried
    """
    result = keyweir("run", "-f", "conf/Sandboxfile", "--", "sh", "-c", attempts)
    assert result.stdout == "tried\n", result.stderr
    assert real.read_text() == text and real.stat().st_mode & 0o777 == 0o644
    assert os.readlink(real.with_name("Sandboxfile")) == "real.yaml"
    assert (keyweir.folder / "data/table").read_text() == "rows"
    assert (keyweir.folder / "keys/token").read_text() == KEY

    assert (keyweir.folder / "other").stat().st_uid == ORDINARY_USER, "also under sudo"


@vm
def test_a_sandboxfile_that_an_editor_replaces_stays_shadowed(keyweir):
    box = keyweir.detach(volumes=[".:/app"])
    text = sandboxfile(volumes=[".:/app"], allow=["example.com"])
    draft = keyweir.write("Sandboxfile.tmp.1", text)
    box.sh("echo x >>/app/Sandboxfile.tmp.1")
    draft.replace(keyweir.folder / "Sandboxfile")
    assert box.sh("cat /app/Sandboxfile; echo x >/app/Sandboxfile; cat /app/Sandboxfile") == (
        text + "x\n"
    )
    assert (keyweir.folder / "Sandboxfile").read_text() == text
    reloaded = keyweir("reload", box.id)
    assert (reloaded.returncode, reloaded.stderr) == (0, "")

    box.process("keyweir-share").kill()
    assert box.log.wait("stop")["exit"] == 125


@pytest.mark.parametrize(
    "volume, says",
    [
        ("./missing:/data", "there is no"),
        ("./link:/data", "a link leads this volume out"),
        ("just-one-part", "write a volume as"),
        (".:relative", "write a volume as"),
        (".:/", "write a volume as"),
        (".:/app/../etc", "write a volume as"),
        (".:/app:z", "write a volume as"),
        pytest.param("../state:/state:ro", "must not see", marks=vm),
        pytest.param("Sandboxfile:/file", "add :ro", marks=vm),
    ],
)
def test_a_volume_that_cannot_be_had_is_explained(keyweir, volume, says):
    (keyweir.folder / "link").symlink_to(keyweir.scratch)
    result = keyweir.run("true", volumes=[volume])
    assert result.returncode == 2 and says in result.stderr and "Sandboxfile:" in result.stderr


def test_the_ceiling_bounds_volumes_after_following_links(keyweir):
    keyweir.config = {"ceiling": {"volumes": [str(keyweir.folder)]}}
    (keyweir.folder / "link").symlink_to(keyweir.scratch)
    for source, status in (".", 0), ("link", 2), ("..", 2), ("missing/../..", 2), ("../work2", 2):
        keyweir.write("Sandboxfile", sandboxfile(volumes=[f"{source}:/app"]))
        result = keyweir("check")
        assert result.returncode == status and ("ceiling" in result.stderr) == bool(status), source


@pytest.mark.parametrize(
    "keys, wish",
    [
        ({"volumes": ["~:/home:ro"]}, "read /"),
        ({"ports": ["0.0.0.0:8080:80"]}, "listen for other machines"),
        ({"image": "10.99.0.1:5000/app"}, "pull from the private address"),
    ],
)
def test_a_found_file_that_reaches_into_the_host_needs_approval(keyweir, keys, wish):
    keyweir.write("Sandboxfile", sandboxfile(**keys))
    result = keyweir("run", "--detach")
    assert result.returncode == 2 and wish in result.stderr and "approval" in result.stderr


def test_cp_follows_no_link_that_the_guest_made_in_a_volume(keyweir):
    private = keyweir.write("private/key", "mine\n")
    private.chmod(0o600)
    (keyweir.folder / "shared").mkdir()
    (keyweir.folder / "my-link").symlink_to("shared/out")
    box = keyweir.detach(volumes=["./shared:/app"])
    box.sh(f"ln -s {private} /app/in; ln -s {private.parent} /app/out; echo theirs >/tmp/file")
    for source, destination in [
        ("shared/in", f"{box.id}:/tmp/got"),
        ("shared/out/key", f"{box.id}:/tmp/got"),
        (f"{box.id}:/tmp/file", "shared/out"),
        (f"{box.id}:/tmp/file", "my-link/new"),
    ]:
        result = keyweir("cp", source, destination)
        assert result.returncode != 0 and "a link in a volume" in result.stderr, result.stderr
    assert list(private.parent.iterdir()) == [private] and box.exec("cat /tmp/got").returncode
    assert keyweir("cp", f"{box.id}:/tmp/file", private).returncode == 0
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("theirs\n", 0o600)
