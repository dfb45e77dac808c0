"""Freezes what this version stores and prints. tests/frozen/README.md says when and how."""
import json
import re
import shutil
import subprocess

from cryptography import x509

from .foreign import attach, end, join
from .images import entry, layer, write_layout
from .network import Lab
from .program import REPOSITORY, Keyweir, sandboxfile

FOLDER = REPOSITORY / "tests/frozen"
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
POLICY = {"allow": ["api.openai.com"], "secrets": ["OPENAI_API_KEY"]}
WORK = """
    curl -s https://api.openai.com/v1/chat/completions -d '{"model": "small"}' \\
        -H "Authorization: Bearer $OPENAI_API_KEY"
    curl -s https://stranger.example.com; curl -s http://203.0.113.200
    curl -s https://pypi.org/ -H "Authorization: Bearer $OPENAI_API_KEY"
"""
REPLY = {
    "model": "small",
    "choices": [{"message": {"tool_calls": [{"function": {"name": "search"}}]}}],
    "usage": {"prompt_tokens": 11, "completion_tokens": 7},
}
# These depend only on the frozen state, so their values must stay too.
ABOUT_STATE = [
    "audit ls --all --json",
    "audit show --all --json",
    "audit show --all --summary --json",
    "audit export --all --format ocsf",
    "audit replay --all --json -f Sandboxfile",
    "explain --json https://api.openai.com/v1/models --resolves-to 8.8.8.8",
    "explain --json stranger.example.com",
    "image ls --json",
    "disk ls --json",
]


def answer(keyweir, line):
    result = keyweir(*line.split())
    assert result.stdout, (line, result.stderr)
    text = result.stdout.replace(str(keyweir.state), "STATE")
    try:
        return [json.loads(text)]
    except json.JSONDecodeError:
        return [json.loads(line) for line in text.splitlines()]


def answers_about_state(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(**POLICY, block=["pypi.org"]))
    return {line: answer(keyweir, line) for line in ABOUT_STATE}


def answers_about_now(keyweir):
    """Of these, only the fields and their types stay."""
    keyweir.env["OPENAI_API_KEY"] = KEY
    keys = {**POLICY, "secrets": [{"name": "OPENAI_API_KEY", "ttl": "1h"}]}
    options = "--netns", keyweir.scratch / "netns", "--id", "now", "--label", "team=research"
    process = attach(keyweir, *options, **keys)
    lines = "ls --json", "secret ls now --json", "selftest --json ping"
    found = {"attach": [process.line], **{line: answer(keyweir, line) for line in lines}}
    end(process)
    return found


def tools(keyweir):
    """A volume with a shell, which the frozen image lacks so as to stay small."""
    keyweir.folder.joinpath("tools").mkdir(exist_ok=True)
    shutil.copy(shutil.which("busybox"), keyweir.folder / "tools")
    return ["tools:/tools:ro"]


def make_logs(lab, keyweir):
    api, index = lab.origin("api.openai.com"), lab.origin("pypi.org")
    api.routes["/v1/chat/completions"] = lambda exchange, _: exchange.reply(
        json.dumps(REPLY).encode(), headers={"Content-Type": "application/json"}
    )
    keyweir.config["audit"] = {"rotate": "4K"}
    keyweir.write("Sandboxfile", sandboxfile(**POLICY, inspect="all"))
    options = "--id", "job", "--label", "team=research", "--allow", index.name
    # What reaches netd only as the run ends rotates nothing, so the first part must fill early.
    padding = "x" * 1500
    result = keyweir("wrap", "-f", "Sandboxfile", *options, "--", "sh", "-c", WORK, padding)
    assert result.returncode == 0, result.stderr
    assert (keyweir.state / "logs/job.jsonl.part1").exists(), result.stderr


def make_image_and_disk(keyweir, archive):
    files = layer(entry("etc/passwd", "root:x:0:0::/:/bin/sh\n"), entry("srv/a", "in the image\n"))
    write_layout(keyweir.folder / "layout", [files], Env=["FROM=the image"], WorkingDir="/srv")
    keys = {"image": "acme/tiny:1", "disk": "64M", "persist": True, "volumes": tools(keyweir)}
    keyweir.write("Sandboxfile", sandboxfile(**POLICY, **keys))
    script = 'echo "$OPENAI_API_KEY" >placeholder; echo on the disk >b'
    for arguments in [
        ["image", "import", "oci:layout", "acme/tiny:1"],
        ["trust"],
        ["run", "--id", "vm", "--", "/tools/busybox", "sh", "-c", script],
        ["disk", "export", "test", archive],
    ]:
        result = keyweir(*arguments)
        assert result.returncode == 0, result.stderr


def make_identity(keyweir, folder):
    process = attach(keyweir, "--netns", keyweir.scratch / "kept", "--identity", folder, **POLICY)
    box = join(keyweir, process.line)
    with open(process.line["ca_file"]) as bundle:
        (authority,) = [c for c in certificates(bundle.read()) if is_keyweirs(c)]
    kept = {
        "placeholder": box.env["OPENAI_API_KEY"],
        "address": box.resolve("api.openai.com"),
        "authority": authority,
    }
    box.stop()
    end(process)
    return kept


def certificates(bundle):
    return re.findall(r"-----BEGIN.*?-----END CERTIFICATE-----\n", bundle, re.S)


def is_keyweirs(pem):
    return "O=keyweir" in x509.load_pem_x509_certificate(pem.encode()).subject.rfc4514_string()


def thaw(sample, keyweir):
    """Gives keyweir that version's state folder, with the modes that git does not keep."""
    shutil.copytree(sample / "state", keyweir.state, dirs_exist_ok=True)
    disk = keyweir.state / "disks/kept"
    disk.mkdir(parents=True)
    subprocess.run(["tar", "-xf", sample / "disk.tar.xz"], cwd=disk, check=True)
    subprocess.run(["chmod", "-R", "go=", keyweir.state], check=True)


def write_answers(path, answers):
    """A line for each value, so that a difference can be read."""
    with open(path, "w") as file:
        for command, values in answers.items():
            file.writelines(json.dumps([command, value]) + "\n" for value in values)


def read_answers(path):
    answers = {}
    for command, value in map(json.loads, path.read_text().splitlines()):
        answers.setdefault(command, []).append(value)
    return answers


def main():
    with Lab() as lab, Keyweir(lab) as keyweir:
        sample = FOLDER / keyweir("--version").stdout.split()[1]
        sample.mkdir()
        keyweir.prefix = ["unshare", "--uts", "sh", "-c", 'hostname lab && exec "$@"', "sh"]
        keyweir.env["OPENAI_API_KEY"] = KEY
        make_logs(lab, keyweir)
        make_image_and_disk(keyweir, sample / "disk.tar.xz")
        for part in "logs", "keys", "images":
            hidden = shutil.ignore_patterns(".*")
            shutil.copytree(keyweir.state / part, sample / "state" / part, ignore=hidden)
        (sample / "host.pub").write_text(keyweir("audit", "key").stdout)
        kept = make_identity(keyweir, sample / "identity")
        (sample / "identity.json").write_text(json.dumps(kept, indent=1) + "\n")
        with Keyweir(lab) as reader:
            thaw(sample, reader)
            write_answers(sample / "about-state.jsonl", answers_about_state(reader))
            write_answers(sample / "about-now.jsonl", answers_about_now(reader))


if __name__ == "__main__":
    main()
