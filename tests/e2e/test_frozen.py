"""Today's build reads what earlier versions stored, and prints every JSON field that they did."""
import json
import shutil

import pytest

from lab import frozen
from lab.foreign import attach, join

pytestmark = pytest.mark.parametrize(
    "sample", sorted(frozen.FOLDER.glob("[0-9]*")), ids=lambda p: p.name
)
# The file system's own accounting, and the version that is running.
MAY_DIFFER = {("disk ls --json", "used"), ("audit export --all --format ocsf", "version")}


def assert_kept(old, new, path, has_same_value):
    """All of `old` is in `new`, which may have more fields."""
    assert type(new) is type(old), path
    if isinstance(old, dict):
        assert not old.keys() - new.keys(), path
        for key, value in old.items():
            same = has_same_value and (path[0], key) not in MAY_DIFFER
            assert_kept(value, new[key], (*path, key), same)
    elif isinstance(old, list):
        assert len(new) == len(old) if has_same_value else len(new) >= len(old), path
        for index, value in enumerate(old):
            assert_kept(value, new[index], (*path, index), has_same_value)
    else:
        assert not has_same_value or new == old, path


def test_old_state_gives_the_same_answers(lab, keyweir, sample):
    frozen.thaw(sample, keyweir)
    answers = frozen.answers_about_state(keyweir)
    for command, old in frozen.read_answers(sample / "about-state.jsonl").items():
        assert_kept(old, answers[command], (command,), has_same_value=True)


def test_live_answers_have_every_old_field(lab, keyweir, sample):
    answers = frozen.answers_about_now(keyweir)
    for command, old in frozen.read_answers(sample / "about-now.jsonl").items():
        assert_kept(old, answers[command], (command,), has_same_value=False)


def test_a_new_log_has_every_old_field(lab, keyweir, sample):
    def fields(logs):
        lines = [line for part in logs.glob("job.jsonl*") for line in part.read_text().splitlines()]
        return {(r["event"], key, type(r[key])) for r in map(json.loads, lines) for key in r}

    keyweir.env["OPENAI_API_KEY"] = frozen.KEY
    frozen.make_logs(lab, keyweir)
    assert fields(sample / "state/logs") <= fields(keyweir.state / "logs")


def test_an_old_log_verifies_and_its_key_goes_on_sealing_it(keyweir, sample):
    verify = "audit", "verify", "--key", sample / "host.pub"
    assert keyweir(*verify, sample / "state/logs").returncode == 0
    frozen.thaw(sample, keyweir)
    assert keyweir("audit", "key").stdout == (sample / "host.pub").read_text()
    log = keyweir.state / "logs/vm.jsonl"
    old = log.read_text()
    assert keyweir("wrap", "--allow", "a.example", "--audit", log, "--", "true").returncode == 0
    assert len(log.read_text()) > len(old) and keyweir(*verify, log).returncode == 0
    log.write_text(old.replace("on the disk", "on the desk"))
    assert keyweir(*verify, log).returncode == 1


def test_an_old_identity_keeps_its_authority_placeholder_and_addresses(lab, keyweir, sample):
    kept = json.loads((sample / "identity.json").read_text())
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = frozen.KEY
    identity = shutil.copytree(sample / "identity", keyweir.scratch / "identity")
    options = "--netns", keyweir.scratch / "netns", "--identity", identity
    box = join(keyweir, attach(keyweir, *options, **frozen.POLICY).line)
    assert kept["authority"] in box.ca_bundle
    # The authority ends ten years after it was frozen, which is no fault of the format.
    box.sh(
        f"curl -fk --resolve {api.name}:443:{kept['address']} {api.url} "
        f"-H 'Authorization: Bearer {kept['placeholder']}'",
        check=True,
    )
    assert api.requests[0].headers["Authorization"] == f"Bearer {frozen.KEY}"


@pytest.mark.vm
def test_an_old_image_and_disk_boot(keyweir, sample):
    frozen.thaw(sample, keyweir)
    keyweir.env["OPENAI_API_KEY"] = frozen.KEY
    assert keyweir("disk", "import", sample / "disk.tar.xz", "imported").returncode == 0
    script = 'echo "$FROM"; cat a b; [ "$(cat placeholder)" = "$OPENAI_API_KEY" ] && echo same'
    for options, shown in [
        ([], ""),
        (["--disk", "kept"], "on the disk\nsame\n"),
        (["--disk", "imported"], "on the disk\nsame\n"),
    ]:
        result = keyweir.run(
            ["/tools/busybox", "sh", "-c", script],
            options=options,
            image="acme/tiny:1",
            volumes=frozen.tools(keyweir),
            **frozen.POLICY,
        )
        assert result.stdout == "the image\nin the image\n" + shown, result.stderr
