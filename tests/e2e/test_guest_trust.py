"""A guest's trust and variables outlast what its user installs, and Debian's sudo and su."""
import pathlib
import shutil
import subprocess

import pytest

from lab import debian, guest_root, wait_for

pytestmark = pytest.mark.vm
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
FETCH = pathlib.Path(__file__).parents[1] / "clients/Fetch.java"


def variables(box, command):
    return dict(line.split("=", 1) for line in box.sh(command).splitlines())


def debian_with_curl():
    """Keys of a Sandboxfile. ca-certificates and sudo lie ready to be installed."""
    return {
        "image": str(debian.plain_root("curl", "openssl")),
        "volumes": [f"{debian.package_files('ca-certificates', 'sudo')}:/packages:ro"],
    }


def test_trust_and_variables_outlast_update_ca_certificates_sudo_and_su(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env.update(OPENAI_API_KEY=KEY, GITHUB_TOKEN="ghp_" + "c4N" * 12)
    box = keyweir.detach(
        allow=[api.name, "github.com", "api.github.com"],
        secrets=["OPENAI_API_KEY", "GITHUB_TOKEN"],
        env={"PIP_CERT": "/it's #1"},
        **debian_with_curl(),
    )
    # The scripts of ca-certificates take an emulated guest half a minute, so it is only unpacked.
    box.sh(
        "useradd -m dev && dpkg -i /packages/sudo* && dpkg -x /packages/ca-certificates* / && "
        "echo mozilla/ISRG_Root_X1.crt >/etc/ca-certificates.conf && update-ca-certificates"
    )
    assert int(box.sh(f"grep -c BEGIN {BUNDLE}")) < 10, "it has made the bundle anew"
    box.sh(f"curl -sS {api.url} && visudo -c")

    wanted = variables(box, "env")
    for name in "PATH", "HOME", "USER", "PWD":
        del wanted[name]
    assert {"OPENAI_API_KEY", "DENO_CERT", "PIP_CERT", "GIT_CONFIG_VALUE_1"} < set(wanted)
    for way in "sudo env", "sudo -iu dev env", "su - dev -c env", "runuser -l dev -c env":
        assert wanted.items() <= variables(box, way).items(), way
    from_pam = variables(box, "su - dev -s /usr/bin/env")
    assert {name for name in wanted if from_pam.get(name) != wanted[name]} == {"PIP_CERT"}

    keyweir.env["ACME"] = "Canary-lent-value"
    loans = ["--secret", "OPENAI_API_KEY", "--secret", f"ACME@{api.name}"]
    show = "printenv OPENAI_API_KEY ACME | xargs"
    ways = f"{show}; sudo {show}; su dev -c '{show}'; su - dev -c '{show}'"
    own, *others = box.exec(ways, options=loans).stdout.splitlines()
    assert others == [own] * 3 and len(own.split()) == 2 and wanted["OPENAI_API_KEY"] not in own
    added = box.exec("echo OWN=line >>/etc/environment", options=loans)
    assert added.returncode and "Read-only" in added.stderr, "the line would be lost"
    assert box.sh(f"su - dev -c '{show}'") == wanted["OPENAI_API_KEY"] + "\n"
    box.sh(f"su - dev -c 'curl -sS {api.url} -H \"X-Api-Key: $OPENAI_API_KEY\"'")
    assert api.requests[-1].headers["X-Api-Key"] == KEY


@pytest.mark.slow
def test_trust_outlasts_the_package_ca_certificates_and_the_next_boot(lab, keyweir):
    api = lab.origin()
    keys = {"allow": [api.name], "persist": True, **debian_with_curl()}
    # Without variables, and once without the bundle too, as OpenSSL's own search goes.
    fetch = f"env -i curl -sS {api.url} && env -i curl -sS --cacert /other.crt {api.url}"
    box = keyweir.detach(**keys)
    box.sh(
        "openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=own -out /other.crt"
        f" && {fetch}"
    )
    # Each root takes an emulated guest a tenth of a second, so all but one are left out.
    box.sh(
        "cp /other.crt /usr/local/share/ca-certificates && echo OWN=line >>/etc/environment && "
        "DEBIAN_FRONTEND=noninteractive dpkg -i "
        "--path-exclude='*/mozilla/*' --path-include='*/ISRG_Root_X1.crt' /packages/ca-cert*"
    )
    assert int(box.sh(f"grep -c BEGIN {BUNDLE}")) < 10, "the package has made the bundle anew"
    box.sh(f"{fetch} && update-ca-certificates --fresh && {fetch}")

    old_authority = box.sh("sed -n 2p /usr/local/share/ca-certificates/keyweir-boot-0.crt").strip()
    box.stop()
    box = keyweir.detach(**keys)
    box.sh(f"{fetch} && openssl verify -CAfile $SSL_CERT_FILE -no-CApath /other.crt")
    box.sh(f"update-ca-certificates && {fetch} && ! grep -RFe {old_authority} /etc/ssl/certs")
    assert box.sh("find /etc/ssl/certs -xtype l") == ""
    assert box.sh("grep -c '^OWN=line\\|^SSL_CERT_FILE=' /etc/environment") == "2\n"

    box.sh("dpkg --purge ca-certificates")
    wait_for(lambda: box.exec(f"curl -sS {api.url}").returncode == 0, "the bundle's return")


def test_fedoras_links_stay_and_its_folder_gets_the_authority(keyweir):
    root = keyweir.folder / "root"
    extracted = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    keyweir.write(root / extracted, "the distribution's roots\n")
    (root / "etc/pki/tls/certs").mkdir(parents=True)
    (root / "etc/pki/tls/certs/ca-bundle.crt").symlink_to(f"/{extracted}")
    shutil.copy(shutil.which("busybox"), root)
    script = """authority=$(sed -n 2p /etc/pki/ca-trust/source/anchors/keyweir-boot-0.crt)
        test -L /etc/pki/tls/certs/ca-bundle.crt
        grep -hcFe $authority /etc/pki/tls/certs/ca-bundle.crt $SSL_CERT_FILE
        test ! -e /usr/local/share/ca-certificates"""
    (root / "proc").mkdir()
    result = keyweir.run(["/busybox", "sh", "-ec", script], image="./root")
    assert (result.returncode, result.stdout) == (0, "1\n1\n"), result.stderr


def test_only_a_store_on_the_guests_own_disk_is_given_to_a_java(keyweir):
    keyweir.write("jdk/lib/security/cacerts", "the host's")
    (keyweir.folder / "jdk/bin").mkdir()
    shutil.copy(guest_root() / "bin/sleep", keyweir.folder / "jdk/bin/java")
    script = """cd /tmp; cp -r /jdk own; cp -r /jdk linked; echo precious >precious
        ln -sf /tmp/precious linked/lib/security/cacerts
        for jdk in /jdk linked own; do $jdk/bin/java 100 & sleep 0.1; done
        for try in $(seq 100); do grep -q keyweir own/lib/security/cacerts && break; sleep 0.1; done
        od -An -N4 -tx1 own/lib/security/cacerts; cat precious"""
    result = keyweir.run(script, volumes=["./jdk:/jdk"])
    assert result.stdout == " fe ed fe ed\nprecious\n", result.stderr
    assert (keyweir.folder / "jdk/lib/security/cacerts").read_text() == "the host's"


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_jdk_that_is_installed_later_trusts_the_gate(lab, keyweir):
    mirror, origin = debian.mirror(lab), lab.origin()
    subprocess.run(["javac", "--release", "17", "-d", keyweir.folder / "app", FETCH], check=True)
    keys = {
        "image": str(debian.plain_root()),
        "allow": ["preset:debian", origin.name],
        "volumes": ["./app:/app"],
        "persist": True,
    }
    fetch = f"-XX:TieredStopAtLevel=1 -cp /app Fetch {origin.url}"
    box = keyweir.detach(**keys)
    box.sh(
        "mkdir -p /usr/share/man/man1 && apt-get -qq update && DEBIAN_FRONTEND=noninteractive "
        "apt-get install -qq --no-install-recommends openjdk-17-jre-headless"
    )
    assert mirror.requests
    box.sh(f"java {fetch}")
    # As SDKMAN or Gradle would unpack one: with a store of its own, made without our authority.
    box.sh(
        "keytool -importcert -noprompt -keystore /tmp/own -storetype jks -storepass changeit "
        "-file /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt && "
        "cp -a /usr/lib/jvm/java-17-openjdk-amd64 /opt/jdk && "
        f"mv /tmp/own /opt/jdk/lib/security/cacerts && /opt/jdk/bin/java {fetch}"
    )
    box.stop()
    keyweir.detach(**keys).sh(f"java {fetch} && /opt/jdk/bin/java {fetch}")
    assert len(origin.requests) == 4


def test_a_full_disk_boots_although_its_stores_cannot_grow(keyweir):
    keys = {"persist": True, "disk": "64M"}
    fill = """: >$SSL_CERT_FILE; rm /etc/profile.d/* /etc/environment; sync
        for size in 1M 4K 1K; do dd if=/dev/zero of=/fill$size bs=$size; sync; done; true"""
    assert keyweir.run(fill, **keys).returncode == 0
    result = keyweir.run("grep -c BEGIN $SSL_CERT_FILE; rm /fill*", **keys)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < int(keyweir.run("grep -c BEGIN $SSL_CERT_FILE", **keys).stdout)


@pytest.mark.slow
def test_a_kept_disk_boots_whatever_was_done_to_the_inits_files(keyweir):
    (certs := keyweir.folder / "certs").mkdir()
    keys = {"persist": True, "disk": "64M", "image": debian_with_curl()["image"]}
    # The image has no chattr. These are FS_IOC_GETFLAGS and FS_IOC_SETFLAGS, with +i and +a.
    script = """set -e; cd /etc
        protect() {
            perl -e 'ioctl(STDIN, 0x80086601, $old) &&
                ioctl(STDIN, 0x40086602, $new = pack("l", unpack("l", $old) | shift)) or die $!' $1
        }
        protect 16 <resolv.conf; protect 16 <environment; protect 32 <hosts
        rm profile.d/keyweir.sh; mkdir profile.d/keyweir.sh; sleep 2"""
    result = keyweir.run(script, volumes=["./certs:/etc/ssl/certs"], **keys)
    assert result.returncode == 0, result.stderr
    assert not list(certs.iterdir()), "the init writes nothing into a volume"
    result = keyweir.run("grep -c nameserver /etc/resolv.conf", **keys)
    assert (result.returncode, result.stdout) == (0, "1\n"), result.stderr
