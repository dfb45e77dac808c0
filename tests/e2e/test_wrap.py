"""What `wrap` keeps from a host command."""
import os
import re

import pytest

from lab import sandboxfile

KEY = "acme-CanaryRealValue0123456789"
SECRET = {"name": "ACME", "hosts": ["example.com"], "from": "file:token"}


@pytest.mark.both_users
def test_it_runs_as_the_user_in_the_current_folder(keyweir):
    result = keyweir.wrap(
        "id -u; pwd; touch made; echo $CI; ls /proc | grep -c '^[0-9]'",
        env={"CI": 1},
        image="ignored:latest",
        cpus=2,
    )
    user, folder, variable, processes = result.stdout.split()
    assert int(user) == os.stat(keyweir.folder / "made").st_uid == os.stat(keyweir.folder).st_uid
    assert (folder, variable) == (str(keyweir.folder), "1") and int(processes) <= 4


@pytest.mark.both_users
def test_covers_hide_and_cannot_be_lifted(keyweir):
    hidden = [
        keyweir.write(path, KEY)
        for path in (
            "token",
            keyweir.home / ".ssh/id",
            keyweir.home / ".aws/credentials",
            keyweir.home / ".config/gh/hosts.yml",
            keyweir.home / ".kube/config",
            keyweir.state / "logs/old.jsonl",
        )
    ]
    keyweir.own(keyweir.home), keyweir.own(keyweir.state)
    read = f"cat {' '.join(map(str, hidden))} {keyweir.scratch}/*.jsonl"
    lift = (
        f"umount -l token ~/.ssh ~/.kube /run; mount --bind {keyweir.home} /mnt; cat /mnt/.ssh/id"
    )
    result = keyweir.wrap(
        f"ls /run; {read}; {lift}; unshare -Urm sh -c '{lift}; {read}'; {read}",
        allow=["example.com"],
        secrets=[SECRET],
        hide=["~/.kube"],
    )
    # Output is masked, so a key that was read would show as stars.
    assert result.stdout == "keyweir\n", result.stderr


@pytest.mark.both_users
def test_the_policy_cannot_be_rewritten_or_moved_aside(keyweir):
    keyweir.config = {"upstream": {"public": ["192.0.2.0/24"]}}
    attempts = [
        "echo >>Sandboxfile",
        "rm Sandboxfile",
        "mv Sandboxfile other",
        "mv $PWD $PWD.old",
        "echo >>$KEYWEIR_CONFIG",
        "touch ~/.config/keyweir/config.yaml",
        "touch $KEYWEIR_STATE_DIR/x",
        "mv ~/.config ~/aside",
        f"touch {keyweir.reachable(keyweir.build)}/keyweir-fetch",
    ]
    result = keyweir.wrap("; ".join(f"({attempt}) && echo '{attempt}'" for attempt in attempts))
    assert result.stdout == "" and result.stderr.count("\n") >= len(attempts)


def test_the_environment_has_no_key_and_no_proxy(keyweir):
    keyweir.env.update(
        SOURCE=KEY,
        COPY=f"token={KEY}",
        ANTHROPIC_API_KEY="sk-ant-undeclared",
        HTTPS_PROXY="http://proxy:1",
        no_proxy="x",
        KEPT="yes",
    )
    box = keyweir.start(allow=["example.com"], secrets=[{**SECRET, "from": "env:SOURCE"}])
    assert not {"SOURCE", "ANTHROPIC_API_KEY", "HTTPS_PROXY", "no_proxy"} & set(box.env)
    assert (box.env["KEPT"], box.env["COPY"]) == ("yes", "token=" + box.env["ACME"])
    for name in (
        "SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT CURL_CA_BUNDLE GIT_SSL_CAINFO "
        "NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO AWS_CA_BUNDLE "
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH DENO_CERT CONDA_SSL_VERIFY NIX_SSL_CERT_FILE"
    ).split():
        box.sh(f"cmp ${name} /etc/ssl/certs/ca-certificates.crt", check=True)
    assert box.ca_bundle.count("BEGIN CERTIFICATE") > 100 and "PRIVATE" not in box.ca_bundle


def test_a_key_that_the_shell_put_in_the_command_becomes_the_placeholder(keyweir):
    keyweir.write("token", KEY)
    result = keyweir.wrap(f'[ {KEY} = "$ACME" ]', allow=["example.com"], secrets=[SECRET])
    assert result.returncode == 0 and "gets its placeholder instead" in result.stderr
    assert KEY not in keyweir.log.text


def test_two_sandboxes_cannot_reach_each_other(keyweir):
    first, second = keyweir.start(mode="observe"), keyweir.start(mode="observe")
    server = first.socket()
    server.bind(("", 8000))
    server.listen()
    first.connect("198.18.0.2", 8000)
    for address in "198.18.0.2", "198.18.0.1", "127.0.0.1":
        with pytest.raises(ConnectionRefusedError):
            second.connect(address, 8000)


def test_options_do_without_a_file(lab, keyweir):
    origin = lab.origin()
    keyweir.env["ACME"] = KEY
    result = keyweir(
        "wrap",
        "--allow",
        origin.name,
        "--secret",
        f"ACME@{origin.name}",
        "--",
        "sh",
        "-c",
        f'curl -sS {origin.url} -H "Api-Key: $ACME"',
    )
    assert result.returncode == 0, result.stderr
    assert origin.requests[0].headers["Api-Key"] == KEY


def test_a_files_variables_and_command_do_not_act_outside_the_sandbox(keyweir):
    result = keyweir.wrap(["true"], env={"LD_SHOW_AUXV": "1"})
    assert re.findall(r"AT_EXECFN: +(\S+)", result.stdout) == ["/usr/bin/true"]
    refused = keyweir.wrap(None, file=sandboxfile(command=["touch", "ran"]))
    assert refused.returncode == 2 and not (keyweir.folder / "ran").exists()


def test_the_hosts_network_does_not_show_through_the_first_process(lab, keyweir):
    assert "lab" not in keyweir.wrap(["cat", "/proc/1/net/dev"]).stdout


def test_a_file_that_the_command_left_does_not_displace_the_users(keyweir):
    keyweir.write("Sandboxfile.yaml", sandboxfile())
    plant = "echo 'sandboxes: {test: {network: {mode: observe}}}' >Sandboxfile"
    assert keyweir("wrap", "--", "sh", "-c", plant).returncode == 0
    again = keyweir("wrap", "--", "true")
    assert again.returncode == 2 and "both Sandboxfile and Sandboxfile.yaml" in again.stderr


def test_the_network_does_not_change_once_the_command_runs(keyweir):
    """Chromium fails the pages that it is loading when a link or an address changes."""
    result = keyweir.wrap("ip -o address; ip -o link; timeout 3 ip monitor link address >&2")
    assert "fe80::" in result.stdout and "state UP" in result.stdout
    assert "tentative" not in result.stdout and "eth0" not in result.stderr
