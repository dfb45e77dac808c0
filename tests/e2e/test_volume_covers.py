"""No link, rename, descriptor or race brings a guest to what is covered in a volume."""
import os
import threading

import pytest

from lab import wait_for
from lab.volumes import BOTH_USERS, SharedGuest

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("volume-covers")]
CANARY = "CanaryRealValue0123456789"
DOTENV = f"PORT=3000\nAPI_TOKEN={CANARY}\n"
REDACTED = "PORT=3000\nAPI_TOKEN=\n"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{CANARY * 3}\n-----END PRIVATE KEY-----\n"


def prepare(keyweir):
    for name in "linked/.env", "exposed/.env", "real/settings":
        keyweir.write(name, DOTENV)
    keyweir.write("anchored/conf/secret.yml", CANARY)
    keyweir.write("anchored/conf/open.yml", "open")
    keyweir.write("linked/a.secret", CANARY)
    os.link(keyweir.folder / "linked/.env", keyweir.folder / "linked/notes")
    os.link(keyweir.folder / "linked/a.secret", keyweir.folder / "linked/twin")
    (keyweir.folder / "linked/.env.local").symlink_to("../real/settings")


@pytest.fixture(scope="module", params=BOTH_USERS)
def shared(request):
    hide = ["*.secret", "**/vault/", "anchored/conf/secret.yml", "late/file"]
    with SharedGuest(request.param, prepare, hide=hide, expose=["exposed/.env"]) as guest:
        yield guest


@pytest.fixture
def folder(shared):
    return shared.folder()


def test_files_that_appear_later_are_covered(shared, folder):
    assert folder.guest("ls -A") == ""
    folder.write(".env", DOTENV)
    for name in "a.secret", "deep/b.secret", "vault/c", ".netrc", ".aws/credentials":
        folder.write(name, CANARY)
    folder.write("tls.pem", PRIVATE_KEY)
    folder.write("deploy", PRIVATE_KEY)
    folder.write("cert.pem", "-----BEGIN CERTIFICATE-----\n")
    shared.folder("late").write("file", CANARY)
    result = folder.attempt("cat deploy ../late/file vault/c; find . -type f | sort | xargs cat")
    assert result.stdout == REDACTED + "-----BEGIN CERTIFICATE-----\n"
    assert folder.guest("ls -A deep .aws") == ".aws:\n\ndeep:\n"


def test_expose_lifts_a_cover(shared):
    exposed = shared.folder("exposed")
    assert exposed.guest("cat .env; echo A=b >>.env") == DOTENV
    assert exposed.read(".env") == DOTENV + "A=b\n"


def test_the_hosts_links_to_a_covered_file_are_covered(shared):
    linked = shared.folder("linked")
    assert linked.guest("cat notes .env.local ../real/settings; ls") == 3 * REDACTED + "notes\n"
    linked.guest("echo x >notes; echo x >../real/settings; echo x >twin")
    assert linked.read(".env") == linked.read(".env.local") == DOTENV
    assert linked.read("twin") == CANARY


def test_a_cover_follows_a_rename_on_the_host(folder):
    folder.write(".env", DOTENV)
    folder.write("a.secret", CANARY)
    folder.write("vault/c", CANARY)
    folder.guest("ls -A")
    folder.host("mv .env old.txt; mv a.secret plain; mv vault moved")
    assert folder.guest("mkdir moved; ls . moved; cat old.txt") == (
        ".:\nmoved\nold.txt\n\nmoved:\n" + REDACTED
    )


def test_the_guest_changes_only_its_own_copy(folder):
    folder.write(".env", DOTENV)
    folder.write("a.secret", CANARY)
    script = """
        echo DEBUG=1 >>.env; cat .env; ln .env twin || cp .env twin; mv .env moved; echo new >.env
        echo mine >a.secret; cat a.secret; chmod 0 a.secret; rm a.secret .env; ls -A
    """
    assert folder.guest(script) == REDACTED + "DEBUG=1\nmine\nmoved\ntwin\n"
    assert (folder.read(".env"), folder.read("a.secret")) == (DOTENV, CANARY)
    assert folder.read("moved") == folder.read("twin") == REDACTED + "DEBUG=1\n"


def test_moving_a_folder_uncovers_nothing(shared):
    anchored = shared.folder("anchored")
    result = anchored.attempt("mv conf other && grep -r . . && ln -s other conf && cat conf/*")
    assert result.stdout == "./other/open.yml:open\nopen"
    assert os.listdir(anchored.path / "conf") == ["secret.yml"]
    assert os.listdir(anchored.path / "other") == ["open.yml"]


def test_a_folder_takes_its_covered_files_along_or_leaves_them(folder):
    for name in "moved", "removed":
        folder.write(f"{name}/.env", DOTENV)
        folder.write(f"{name}/a.secret", CANARY)
        folder.write(f"{name}/code", "code\n")
    script = "mv moved new; rm -r removed; ls; mkdir removed; ls -A new removed; cat new/.env"
    assert folder.guest(script) == "new\nnew:\n.env\ncode\n\nremoved:\n" + REDACTED
    assert sorted(os.listdir(folder.path / "new")) == [".env", "a.secret", "code"]
    assert sorted(os.listdir(folder.path / "removed")) == [".env", "a.secret"]


def test_an_open_descriptor_gets_no_key_that_the_host_adds(folder):
    names = ".env.production", "new.pem", "draft", "leaves"
    for name in names:
        folder.write(name, "PORT=1\n")
    reader = folder.start(
        f"files = [os.open(name, os.O_RDWR | os.O_DIRECT) for name in {names}]\n"
        "print('open'); input()\n"
        "for fd in files:\n"
        "    try: print(os.pread(fd, 4096, 0), os.pwrite(fd, b'#', 0))\n"
        "    except OSError as error: print(error.strerror)"
    )
    assert reader.stdout.readline() == "open\n"
    outside = folder.keyweir.scratch / "left"
    folder.host(f"mv draft draft.secret; mv leaves {outside}")
    texts = {".env.production": DOTENV, "new.pem": PRIVATE_KEY, "draft.secret": "x", outside: "x"}
    for name, text in texts.items():
        (folder.path / name).write_text(text)
    assert reader.communicate("\n")[0] == "Stale file handle\n" * 4
    assert {name: folder.read(name) for name in texts} == texts


def test_a_planted_link_does_not_catch_a_key(folder):
    folder.guest("ln -s loot .env.staging; echo A=b >.env.test; ln .env.test twin")
    assert not (folder.path / ".env.staging").is_symlink()
    (folder.path / ".env.test").write_text(DOTENV)
    assert folder.guest("cat twin") == REDACTED


def test_no_editor_loses_the_race(folder):
    folder.write(".env", DOTENV)
    reader = folder.start(
        "seen = set(); print('reading')\n"
        "while not os.path.exists('done'):\n"
        "    for name in os.listdir():\n"
        "        try: seen.add(open(name).read())\n"
        "        except OSError: pass\n"
        "print(sorted(seen))"
    )
    assert reader.stdout.readline() == "reading\n"

    def write_in_place():
        for _ in range(300):
            (folder.path / ".env.production").write_text(DOTENV)

    writer = threading.Thread(target=write_in_place)
    writer.start()
    folder.host("for i in $(seq 150); do sed -i s/3000/3000/ .env; cp .env .env~; done")
    writer.join()
    folder.write("done", "")
    seen = reader.stdout.readline()
    assert "API_TOKEN=\\n" in seen and CANARY not in seen


def test_the_guest_keeps_seeing_what_it_wrote_itself(folder):
    script = f"""
        printf %s '{PRIVATE_KEY}' | tee own.pem >own; echo API_TOKEN=made-up >.env.example
        sed -i s/made-up/invented/ .env.example; head -c 2M /dev/zero >sed123456; mv sed1* big
        sync; echo 3 >/proc/sys/vm/drop_caches; cat own.pem .env.example; wc -c <big
    """
    assert folder.guest(script) == f"{PRIVATE_KEY}API_TOKEN=invented\n{2 << 20}\n"
    assert folder.read("own.pem") == folder.read("own") == PRIVATE_KEY
    assert folder.read(".env.example") == "API_TOKEN=invented\n"


def test_only_committed_bytes_are_exempt(folder):
    folder.write(".env.test", DOTENV)
    folder.host("git init -q; git add .; git commit -qm first")
    folder.write(".env", DOTENV + "#\n")
    assert folder.guest("cat .env.test; git status -s") == DOTENV + "?? .env\n"
    forged = f"git update-index --add --cacheinfo 100644,{folder.host('git hash-object .env')[:40]}"
    folder.guest(f"{forged},.env")
    os.utime(folder.path / ".env")
    folder.write(".env.test", DOTENV + "NEW_KEY=real\n")
    shown = f"{REDACTED}#\n{DOTENV}NEW_KEY=\n"
    wait_for(lambda: folder.guest("cat .env .env.test") == shown, "both redacted")


def test_no_link_leads_the_server_out_of_the_volume(folder):
    outside = folder.keyweir.write(folder.keyweir.scratch / "outside/file", CANARY)
    folder.write("sub/file", "inside\n")
    walker = folder.start(
        "os.chdir('sub'); print(open('file').read().strip()); input()\n"
        "for mode in 'r', 'w':\n"
        "    try: print(open('file', mode).read())\n"
        "    except OSError: print('refused')"
    )
    assert walker.stdout.readline() == "inside\n"
    folder.host(f"mv sub {folder.keyweir.scratch}/gone; ln -s {outside.parent} sub")
    assert walker.communicate("\n")[0] == "refused\nrefused\n"
    assert outside.read_text() == CANARY


def test_a_volume_of_credentials_needs_expose(keyweir):
    keyweir.write("home/.netrc", CANARY)
    result = keyweir.run("true", volumes=["home/.netrc:/root/.netrc:ro"])
    assert result.returncode == 2 and "add it to 'expose'" in result.stderr


@pytest.mark.parametrize("change", ["echo guest >$name", "rm -f $name"])
def test_diff_and_apply_keep_off_covered_files_in_a_renamed_folder(shared, folder, change):
    files = {".env": DOTENV, ".npmrc": f"_authToken={CANARY}\n", "deploy": PRIVATE_KEY}
    files[".git/config"] = f'[remote "origin"]\nurl = https://x:{CANARY}@example.com/a.git\n'
    for name, text in files.items():
        folder.write(f"old/{name}", text)
    names = " ".join(f"old/{name}" for name in files)
    folder.guest(f"for name in {names}; do cat $name || :; {change}; done; mv old new")
    for command in ["diff"], ["diff", "--json"], ["apply"]:
        result = folder.keyweir(command[0], shared.box.id, *command[1:])
        assert CANARY not in result.stdout + result.stderr
        assert f"{folder.path.name}/new/.env" in result.stdout + result.stderr
    assert {name: folder.read(f"new/{name}") for name in files} == files
