"""keyweir as users get it, on a fresh Debian root that has nothing of the checkout.

scripts/check-release runs these, and names the package in KEYWEIR_DEB.
"""
import json
import os
import pathlib
import shlex
import shutil
import subprocess

import pytest
import yaml

from lab import ORDINARY_USER, REPOSITORY, Lab, guest_root, sandboxfile
from lab.guest import _debian_source

pytestmark = pytest.mark.timeout(3600)
DEB = pathlib.Path(os.environ["KEYWEIR_DEB"]).resolve()
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
JOB = """
    echo "$OPENAI_API_KEY"
    curl -sS https://api.openai.com/whoami -H "Authorization: Bearer $OPENAI_API_KEY"
    curl -sS https://stranger.example.com/ || echo "refused with $?"
"""


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), check=True, stdin=subprocess.DEVNULL, **options)


class Machine:
    """A root that commands enter for good: the kernel gives no user namespace to a mere chroot."""

    def __init__(self, root, lab):
        self.root, self._lab = root, lab

    def sh(self, line, user=0, check=True):
        home = "/home/tester" if user else "/root"
        script = f"""
            mount --bind {self.root} {self.root}; cd {self.root}
            mount -t proc proc proc; mount -t tmpfs -o mode=755 run run
            mount --rbind /dev dev; mount --rbind /sys sys
            mount -t tmpfs -o mode=755 lab dev/net; mknod -m 666 dev/net/tun c 10 200
            pivot_root . mnt; umount --lazy /mnt
            exec setpriv --reuid {user} --regid {user} --clear-groups sh -ec {shlex.quote(line)}
        """
        path = "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"
        return self._lab.host.run(
            *("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", script),
            env={"PATH": path, "HOME": home, "LANG": "C.UTF-8", "OPENAI_API_KEY": KEY},
            check=check,
        )

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)


@pytest.fixture(scope="module")
def lab():
    with Lab() as made:
        yield made


@pytest.fixture(scope="module")
def origins(lab):
    api = lab.origin("api.openai.com")
    api.routes["/whoami"] = lambda exchange, request: exchange.reply(
        f"{request.headers['Authorization']}\n".encode()
    )
    return api, lab.origin("stranger.example.com")


@pytest.fixture(scope="module")
def debian_with_package(tmp_path_factory):
    """apt installs the package with what it depends on and recommends, and no compiler."""
    root = tmp_path_factory.mktemp("debian") / "root"
    address, suite = _debian_source()
    recommended = subprocess.check_output(["dpkg-deb", "-f", DEB, "Recommends"], text=True)
    names = [choice.split("|")[-1].strip() for choice in recommended.split(",")]
    run(
        *("mmdebstrap", "--quiet", "--variant=apt", "--skip=output/dev"),
        "--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount",
        f"--include={DEB}",
        f"--include=curl,mount,{','.join(names)}",
        f'--customize-hook=chroot "$1" useradd --create-home --uid {ORDINARY_USER} tester',
        *(suite, root, f"deb {address} {suite} main"),
    )
    assert not (root / "usr/bin/gcc").exists()
    run("cp", "-a", guest_root(), root / "srv/guest")
    yield root
    shutil.rmtree(root)


def install_from_clone(machine, work):
    machine.sh("dpkg --purge keyweir")
    left = {path.name for path in machine.root.rglob("*keyweir*")}
    assert left <= {DEB.name}, "a purge leaves only the file that apt installed from"
    run("git", "clone", "--quiet", REPOSITORY.as_uri(), work)
    run("cmake", "-S", work, "-B", work / "build", "-G", "Ninja", "-DKEYWEIR_KERNEL=ON")
    run("cmake", "--build", work / "build")
    run("cmake", "--install", work / "build", env={**os.environ, "DESTDIR": str(machine.root)})
    shutil.rmtree(work)


@pytest.fixture(scope="module", params=["deb", "cmake"])
def machine(request, debian_with_package, lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    run("cp", "-a", debian_with_package, folder / "root")
    made = Machine(folder / "root", lab)
    if request.param == "cmake":
        install_from_clone(made, folder / "clone")
    made.write("etc/keyweir/lab.pem", lab.ca.file.read_text())
    config = lab.host_config
    config["upstream"]["ca_file"] = "lab.pem"
    made.write("etc/keyweir/config.yaml", yaml.safe_dump(config))
    yield made
    shutil.rmtree(folder)


both_users = pytest.mark.parametrize("user", [0, ORDINARY_USER], ids=["root", "user"])


def test_lintian_has_nothing_to_say():
    run("lintian", "--allow-root", "--display-info", "--fail-on", "error,warning,info", DEB)


@both_users
def test_the_doctor_misses_nothing(machine, user):
    assert "ok      the guest's kernel" in machine.sh("keyweir doctor", user).stdout


@both_users
@pytest.mark.parametrize("how", ["run", "wrap"])
def test_the_main_job_from_any_folder(machine, lab, origins, user, how):
    api, stranger = origins
    before = len(api.requests)
    text = sandboxfile(image="guest", allow=[api.name], secrets=["OPENAI_API_KEY"])
    result = machine.sh(
        f"""cd "$(mktemp -d '/var/tmp/any folder.XXXXXX')"
        printf %s {shlex.quote(text)} >Sandboxfile
        keyweir image import /srv/guest guest
        keyweir trust >/dev/null
        keyweir {how} -- sh -c {shlex.quote(JOB)}""",
        user,
    )
    placeholder, echoed, refused = result.stdout.splitlines()
    assert placeholder.startswith("sk-proj-") and "Canary" not in result.stdout + result.stderr
    assert (echoed, refused) == ("Bearer " + "*" * len(KEY), "refused with 6")
    assert [r.headers["Authorization"] for r in api.requests[before:]] == [f"Bearer {KEY}"]
    assert not stranger.connections and stranger.name not in lab.dns.names
    shown = machine.sh("keyweir audit verify >&2; keyweir audit show --json --event http", user)
    assert json.loads(shown.stdout)["secrets"] == ["OPENAI_API_KEY"]


@both_users
def test_the_selftest_passes(machine, user):
    report = json.loads(machine.sh("cd /; keyweir selftest --json", user).stdout)
    assert report["passed"] >= 40 and report["failed"] == report["broken"] == 0
