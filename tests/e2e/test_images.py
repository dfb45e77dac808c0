"""Images: registries, layouts and archives, and what their layers make."""
import json
import os
import stat
import subprocess
import tarfile

import pytest

from lab import REPOSITORY
from lab.images import LOGIN, Registry, busybox_layer, entry, layer, symlink, write_layout
from lab.unpacked import debian_package

vm = pytest.mark.vm
CAPABILITY = b"\x01\x00\x00\x02\x00\x20" + bytes(14)
LAYERS = [
    layer(
        entry("gone", "x"),
        entry("gone-folder/inner", "x"),
        entry("opaque/old", "x"),
        entry("opaque/both/old", "x"),
        entry("changed", "old"),
        entry("was-folder/inner", "x"),
        entry("was-file", "x"),
        entry("usr/lib/"),
        symlink("lib", "usr/lib"),
        entry("merged/first", "1"),
    ),
    layer(
        entry(".wh.gone"),
        entry(".wh.gone-folder"),
        entry("opaque/both/new", "new"),
        entry("opaque/.wh..wh..opq"),
        entry("opaque/later", "later"),
        entry("changed", "new"),
        entry("was-folder", "file"),
        entry("was-file/"),
        entry("lib/through-link", "linked"),
        entry("merged/", uid=7, gid=8, mode=0o750),
        entry("merged/second", "2"),
        entry("owned", "x", uid=70000, gid=2345, mode=0o4750),
        entry("twin", type=tarfile.LNKTYPE, linkname="owned"),
        entry("zero", type=tarfile.CHRTYPE, devmajor=1, devminor=5),
        entry("wide", type=tarfile.BLKTYPE, devmajor=259, devminor=70000),
        entry("pipe", type=tarfile.FIFOTYPE),
        entry("caf\u00e9 cafe\u0301", "accents"),
        entry("-sorts-before-dot", "x"),
        entry(
            "capable",
            "x",
            pax_headers={
                "SCHILY.xattr.security.capability": CAPABILITY.decode(),
                "SCHILY.xattr.user.note": "kept",
            },
        ),
        *(entry(f"many/{'n' * (i % 200)}{i}", str(i)) for i in range(1500)),
    ),
]


def layout(keyweir, layers, name="layout", **config):
    digest = write_layout(keyweir.scratch / name, layers, **config)
    return keyweir.own(keyweir.scratch / name), digest


def images(keyweir):
    return {image["name"]: image for image in json.loads(keyweir("image", "ls", "--json").stdout)}


def stored(keyweir):
    """All that the store holds, but for its lock."""
    return sorted(p.name for p in (keyweir.state / "images").glob("*") if p.suffix != ".lock")


def unpacked(keyweir, layers):
    """The image's files, as erofs-utils reads them."""
    result = keyweir("image", "import", layout(keyweir, layers)[0], "probe")
    assert result.returncode == 0, result.stderr
    out, image = keyweir.scratch / "unpacked", keyweir.state / "images/probe:latest"
    subprocess.run(["fsck.erofs", f"--extract={out}", "--preserve", image], check=True)
    return out


@pytest.mark.both_users
def test_layers_come_out_right(keyweir):
    root = unpacked(keyweir, LAYERS)
    files = {
        str(path.relative_to(root)): path.read_text()
        for path in root.rglob("*")
        if path.is_file() and "many" not in path.parts
    }
    assert files == {
        "opaque/both/new": "new",
        "opaque/later": "later",
        "changed": "new",
        "was-folder": "file",
        "usr/lib/through-link": "linked",
        "merged/first": "1",
        "merged/second": "2",
        "owned": "x",
        "twin": "x",
        "capable": "x",
        "caf\u00e9 cafe\u0301": "accents",
        "-sorts-before-dot": "x",
    }
    assert not (root / "gone-folder").exists() and (root / "was-file").is_dir()
    assert os.readlink(root / "lib") == "usr/lib" and len(os.listdir(root / "many")) == 1500
    assert (root / "merged").stat()[:1] + (root / "merged").stat()[4:6] == (0o40750, 7, 8)
    assert (root / "owned").stat()[4:6] == (70000, 2345)
    assert (root / "wide").stat().st_rdev == os.makedev(259, 70000)
    assert stat.S_ISFIFO((root / "pipe").stat().st_mode)


@vm
@pytest.mark.as_ordinary_user
def test_the_guests_kernel_reads_them_alike(keyweir):
    path, _ = layout(keyweir, [busybox_layer(), *LAYERS])
    result = keyweir.run(
        "stat -c '%n %u:%g %a %h %t,%T %Y' owned zero; stat -c %i owned twin | sort -u | "
        "busybox wc -l; cat many/* | busybox wc -c; cat ./-sorts-before-dot; ls -a opaque",
        image=f"oci:{path}",
    )
    assert result.stdout.split("\n") == [
        "owned 70000:2345 4750 2 0,0 1700000000",
        "zero 0:0 644 1 1,5 1700000000",
        "1",
        str(sum(len(str(i)) for i in range(1500))),
        *["x.", "..", "both", "later", ""],
    ], result.stderr


def test_a_layer_writes_nothing_outside_its_image(keyweir):
    outside = keyweir.scratch / "outside"
    outside.mkdir()
    (outside / "precious").write_text("untouched")
    root = unpacked(
        keyweir,
        [
            layer(
                symlink("absolute", str(outside)), symlink("relative", "../" * 12 + f"{outside}")
            ),
            layer(
                entry("absolute/one", "1"),
                entry("relative/two", "2"),
                entry("../" * 12 + f"{outside}/three", "3"),
                entry(f"{outside}/four", "4"),
                entry("absolute/.wh.precious"),
            ),
        ],
    )
    assert os.listdir(outside) == ["precious"] and (outside / "precious").read_text() == "untouched"
    assert sorted(os.listdir(f"{root}{outside}")) == ["four", "one", "three", "two"]


@pytest.mark.parametrize(
    "layers, config, says",
    [
        ([layer(entry("big", "x" * 99999))[:50000]], {}, "layer 1: big: not a whole tar"),
        ([layer(entry("a")), b"no tar" * 500], {}, "layer 2: not a whole tar"),
        ([layer(entry("l", type=tarfile.LNKTYPE, linkname="/etc/shadow"))], {}, "is no folder"),
        ([layer(symlink("loop", "loop"), entry("loop/x"))], {}, "is no folder"),
        ([layer(entry("d/" * 300))], {}, "256 deep"),
        ([layer(entry("n" * 256))], {}, "no name that a file can have"),
        ([layer(entry("\x1b[2J", "x"), entry("\x1b[2J/x"))], {}, "\\x1b[2J"),
        ([layer(entry("a"))], {"architecture": "arm64"}, "needs one for linux/amd64"),
    ],
    ids=range(8),
)
def test_a_damaged_image_is_explained_and_leaves_nothing(keyweir, layers, config, says):
    result = keyweir("image", "import", layout(keyweir, layers, **config)[0], "broken")
    assert result.returncode == 125 and says in result.stderr and "\x1b" not in result.stderr
    assert stored(keyweir) == []


@pytest.mark.both_users
def test_pull_list_and_remove(keyweir):
    registry = Registry(keyweir)
    path, digest = layout(keyweir, [busybox_layer()])
    name = registry.push(path, "team/app:1")
    pulled = keyweir("image", "pull", name)
    assert pulled.returncode == 0 and "Copying blob" in pulled.stderr, pulled.stderr
    assert images(keyweir)[name]["digest"] == digest and digest in keyweir("image", "ls").stdout

    downloads = registry.downloads
    names = [registry.push(path, "team/app:2"), f"{registry.host}/team/app:any@{digest}", name]
    assert keyweir("image", "pull", *names).returncode == 0
    assert registry.downloads == downloads > 0, "one digest is converted once"

    newer, newer_digest = layout(keyweir, [busybox_layer(), layer(entry("new"))], "newer")
    assert keyweir("image", "pull", registry.push(newer, "team/app:1")).returncode == 0
    assert [images(keyweir)[n]["digest"] for n in names] == [digest, digest, newer_digest]

    assert keyweir("image", "rm", *names).returncode == 0 and stored(keyweir) == []
    again = keyweir("image", "rm", name)
    assert again.returncode == 2 and "there is no image" in again.stderr


@pytest.mark.as_ordinary_user
def test_a_pull_works_where_roots_podman_has_closed_its_runtime_folder(keyweir):
    name = Registry(keyweir).push(layout(keyweir, [busybox_layer()])[0], "team/app:1")
    close = 'mount -t tmpfs run /run; mkdir -m 700 /run/containers; exec "$@"'
    keyweir.host_prefix = ["unshare", "--mount", "sh", "-ec", close, "sh"]
    assert keyweir("image", "pull", name).returncode == 0, keyweir.last_error


def test_the_users_own_login_is_used(keyweir):
    registry = Registry(keyweir, wants_login=True)
    name = registry.push(layout(keyweir, [layer(entry("a"))])[0], "private:1")
    refused = keyweir("image", "pull", name)
    assert refused.returncode == 125 and "skopeo login" in refused.stderr
    login = subprocess.check_output("base64", input=LOGIN, text=True).strip()
    keyweir.write(
        keyweir.home / ".docker/config.json",
        json.dumps({"auths": {registry.host: {"auth": login}}}),
    )
    assert keyweir("image", "pull", name).returncode == 0


def test_a_failed_pull_says_why_and_keeps_what_was_there(keyweir):
    registry = Registry(keyweir)
    path, digest = layout(keyweir, [layer(entry("a"))])
    name = registry.push(path, "app:1")
    assert keyweir("image", "pull", name).returncode == 0
    before = stored(keyweir)

    unknown = keyweir.run("true", image=f"{registry.host}/nothing:1")
    assert unknown.returncode == 125 and "manifest unknown" in unknown.stderr

    registry.push(layout(keyweir, [layer(entry("b", os.urandom(99999)))], "newer")[0], "app:1")
    blob = max(registry.folder.rglob("blobs/*/*/*/data"), key=lambda file: file.stat().st_size)
    blob.write_bytes(blob.read_bytes()[:-9000] + bytes(9000))
    damaged = keyweir("image", "pull", name)
    assert damaged.returncode == 125 and "igest did not match" in damaged.stderr

    registry.stop()
    away = keyweir("image", "pull", name)
    assert away.returncode == 125 and "connection refused" in away.stderr
    assert stored(keyweir) == before and images(keyweir)[name]["digest"] == digest


@vm
def test_runs_at_the_same_time_pull_once_and_the_images_settings_apply(keyweir):
    registry = Registry(keyweir)
    path, _ = layout(
        keyweir,
        [busybox_layer()],
        Entrypoint=["sh", "-c", 'echo $(id) $PWD $HOME $FROM $KEPT "$@"', "entry"],
        Cmd=["own", "words"],
        Env=["FROM=image", "KEPT=yes"],
        User="app",
        WorkingDir="/srv/app",
    )
    name = registry.push(path, "app")
    runs = [
        keyweir.popen("run", "--image", name, *command, text=True)
        for command in ([], ["--", "other"])
    ]
    as_app = "uid=1234(app) gid=2345(app) groups=44(video) /srv/app /home/app image yes"
    assert [run.communicate()[0] for run in runs] == [f"{as_app} own words\n", f"{as_app} other\n"]
    assert registry.downloads == 2, "one layer and one configuration"

    registry.stop()
    changed = keyweir.run(["x"], image=name, user="77:video", workdir="/", env={"FROM": "file"})
    assert changed.stdout == "uid=77 gid=44(video) / / file yes x\n", changed.stderr
    assert keyweir.run(["echo", "bare"], image=name, entrypoint=[]).stdout == "bare\n"
    stranger = keyweir.run(None, image=name, user="nobody")
    assert stranger.returncode == 2 and "has no user 'nobody'" in stranger.stderr


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive"])
@pytest.mark.parametrize("is_named", [True, False])
def test_an_archive_of_layers_is_taken_named_so_or_not(keyweir, form, is_named):
    path, _ = layout(keyweir, LAYERS)
    subprocess.run(["skopeo", "copy", "-q", f"oci:{path}", f"{form}:{keyweir.folder}/a.tar"])
    result = keyweir("image", "import", f"{form}:a.tar" if is_named else "a.tar", "a:1")
    assert result.returncode == 0, result.stderr
    assert images(keyweir)["a:1"]["digest"].startswith("sha256:")


@vm
def test_a_musl_program_alone_in_its_image_runs_and_finds_our_ca(keyweir):
    musl = debian_package("musl") / "lib/x86_64-linux-musl/libc.so"
    loader, program = "/lib/ld-musl-x86_64.so.1", keyweir.scratch / "show"
    subprocess.run(
        ["gcc", "-nostdlib", "-o", program, REPOSITORY / "tests/clients/show_bundle.c"]
        + [f"-L{musl.parent}", "-lc", f"-Wl,--dynamic-linker={loader},--entry=show_bundle"],
        check=True,
    )
    files = layer(
        entry(loader, musl.read_bytes(), mode=0o755),
        entry("show", program.read_bytes(), mode=0o755),
    )
    result = keyweir.run(None, image=str(layout(keyweir, [files], Cmd=["/show"])[0]))
    assert result.returncode == 0, result.stderr
    last = "-----BEGIN" + result.stdout.rpartition("-----BEGIN")[2]
    first = result.stdout.partition("-----END CERTIFICATE-----")
    subjects = [
        subprocess.check_output(["openssl", "x509", "-noout", "-subject"], input=pem, text=True)
        for pem in (last, first[0] + first[1])
    ]
    assert any("keyweir" in subject for subject in subjects)
