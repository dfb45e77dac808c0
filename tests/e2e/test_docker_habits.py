"""What people type out of habit from Docker works, or gets a message that names the fix."""
import json
import signal

import psutil
import pytest

from lab import guest_root, sandboxfile, wait_for

KEY = "sk-proj-CanaryRealValue0123456789abcdefghij"
IMAGE = "--image ./absent"


@pytest.mark.vm
def test_run_and_exec_take_dockers_options(keyweir):
    keyweir.env.update(OPENAI_API_KEY=KEY, MINE="from the host")
    keyweir.write("old/file", "old")
    keyweir.write("sub/.env", f"OTHER_API_KEY={KEY[::-1]}\n")
    keyweir.write("sub/id.pem", "hidden")
    (keyweir.folder / "sub").chmod(0o755)
    keys = {
        "image": str(guest_root()),
        "env": {"A": "file", "B": "file"},
        "volumes": ["./old:/app"],
        "ports": ["8080:81"],
        "hide": ["*.pem"],
        "allow": ["api.openai.com"],
    }
    file = keyweir.write("Sandboxfile", sandboxfile(**keys))
    assert keyweir("trust").returncode == 0  # for the image; the options need none
    options = (
        f"-dit --rm --name web -v $PWD:/app:z -v {keyweir.scratch}:/out:ro,Z -p 8080:80 "
        "-p 0.0.0.0:8081:81 -e A=option -e MINE -e UNSET -w /app -u 1000:1001 --cpus 2 -m 256m"
    ).replace("$PWD", str(keyweir.folder / "sub"))
    script = 'echo "$A $B $MINE ${UNSET-unset} $PWD $(id -u):$(id -g) $(nproc)"; exec sleep 600'
    keyweir.callback(keyweir, "stop", "web")
    started = keyweir("run", *options.split(), "--", "sh", "-c", script, cwd=file.parent / "sub")
    assert started.stdout == "web\n", started.stderr
    assert f"using {file}" in started.stderr
    assert "not given to the sandbox: $OPENAI_API_KEY" in started.stderr
    printed = "option file from the host unset /app 1000:1001 2\n"
    wait_for(lambda: keyweir("logs", "web").stdout.endswith(printed))

    heading, row = (line.split() for line in keyweir("ls").stdout.splitlines())
    listed = dict(zip(heading, row, strict=True))
    assert listed["IMAGE"] == keys["image"]
    assert listed["PORTS"] == "127.0.0.1:8080->80,0.0.0.0:8081->81"
    (status,) = json.loads(keyweir("ls", "--json").stdout)
    assert "A=option" not in psutil.Process(status["pid"]).cmdline()

    # The volume has the covers of one from the file, and the options outlast a reload.
    keyweir.write("Sandboxfile", sandboxfile(**{**keys, "allow": []}))
    assert keyweir("reload", "web").returncode == 0
    script = "ls -A; cat .env; touch new /out/new; grep MemTotal /proc/meminfo; echo $A"
    seen = keyweir("exec", "web", "sh", "-c", script)
    names, redacted, memory, variable = seen.stdout.splitlines()
    assert names == ".env" and redacted.startswith("OTHER_API_KEY=") and KEY[::-1] not in redacted
    assert 128 < int(memory.split()[1]) / 1024 <= 256 and variable == "option"
    assert (keyweir.folder / "sub/new").exists() and "Read-only" in seen.stderr

    options = "-it -e A=exec -w /tmp -u root web".split()
    assert keyweir("exec", *options, "sh", "-c", "echo $A $PWD $(id -u)").stdout == "exec /tmp 0\n"
    missing = keyweir("exec", "-w", "/absent", "web", "--", "true")
    assert missing.returncode == 125 and "cannot work in /absent" in missing.stderr

    failed = keyweir("cp", file, "web:/absent/file")
    assert failed.returncode == 125
    records = map(json.loads, keyweir("audit", "show", "--json", "web").stdout.splitlines())
    (copy,) = (record for record in records if record.get("direction") == "in")
    assert "files" not in copy and "the copy failed" in copy["reason"]

    follower = keyweir.popen("logs", "-f", "--tail", "1", "web", text=True)
    assert follower.stdout.readline() == printed
    assert keyweir("stop", "web").returncode == 0
    assert follower.wait() == 0 and printed in keyweir("logs", "web").stdout


@pytest.mark.vm
def test_run_needs_no_file_and_names_an_exported_key_after_a_failure(keyweir):
    keyweir.env["ANTHROPIC_API_KEY"] = KEY
    options = ["--image", guest_root(), "-v", ".:/app:private", "--entrypoint", "sh", "--id", "a"]
    result = keyweir("run", *options, "--", "-c", "echo made >/app/new; exit 1")
    assert result.returncode == 1 and "add --secret ANTHROPIC_API_KEY" in result.stderr
    assert "+made" in keyweir("diff", "a").stdout and not (keyweir.folder / "new").exists()


@pytest.mark.parametrize(
    "typed, fix",
    [
        (f"run {IMAGE} bash", "write -- bash"),
        (f"run {IMAGE} ls -d", "write -- ls"),
        (f"run {IMAGE} sh -c true", "put -- before that command"),
        ("run -it --rm ubuntu", "write --image ubuntu"),
        ("run ubuntu bash -c true", "--image before an image"),
        ("wrap claude", "write -- claude"),
        ("wrap claude -p hello", "write -- claude"),
        ("wrap claude --resume", "put -- before that command"),
        ("wrap -v .:/app -- true", "'keyweir run' has that option"),
        (f"run {IMAGE} -v data:/data", "write ./data:/data"),
        (f"run {IMAGE} -v /data", "./folder:/path/in/the/guest"),
        (f"run {IMAGE} -v $PWD:/app", "write . for the current folder"),
        (f"run {IMAGE} -v ./none:/app", "make it first"),
        (f"run {IMAGE} -v .:/app -v ..:/app", "two volumes are at /app"),
        (f"run {IMAGE} --cpus 1.5", "write --cpus 2"),
        (f"run {IMAGE} --cpus .5", "write --cpus 1"),
        (f"run {IMAGE} -m 6m", "from 64M to 1T"),
        (f"run {IMAGE} -w app", "must start with '/'"),
        (f"run {IMAGE} -p 53:53/udp", "only TCP"),
        (f"run {IMAGE} --network=host", "--allow host.internal:PORT"),
        (f"run {IMAGE} --env-file .env", "each key with --secret"),
        (f"run {IMAGE} -itP", "name each port with -p"),
        (f"run {IMAGE} --rm=true", "takes no value"),
        ("exec -d web true", "sh -c 'COMMAND &'"),
        ("ls -a", "keyweir audit ls"),
        ("logs web", "'keyweir ls' lists"),
        ("logs ../web", "letters, digits"),
    ],
)
def test_a_habit_that_does_not_fit_gets_its_fix(keyweir, typed, fix):
    result = keyweir(*typed.split())
    assert result.returncode == 2 and fix in result.stderr, result.stderr


def test_a_volume_option_does_not_follow_a_link_that_a_guest_may_have_made(keyweir):
    (keyweir.folder / "out").symlink_to(keyweir.scratch)
    result = keyweir("run", *IMAGE.split(), "-v", "./out:/out")
    assert result.returncode == 2 and "a link leads this volume out" in result.stderr


@pytest.mark.parametrize(
    "option, refusal",
    [
        ("-v .:/app", "outside the folders"),
        ("-p 8080:80", "127.0.0.1:8080 is not granted"),
        ("--cpus 3", "--cpus is more than this tenant may have"),
        ("-m 2147483648", "'memory' to 2048M"),
    ],
)
def test_options_are_held_to_a_tenants_grants(keyweir, option, refusal):
    keyweir.config["tenants"] = {"a": {"images": ["*"], "cpus": 2, "memory": "1G"}}
    result = keyweir("run", "--tenant", "a", "--image", "x", *option.split())
    assert result.returncode == 2 and refusal in result.stderr, result.stderr


def test_a_volume_option_is_held_to_the_ceiling(keyweir):
    keyweir.config["ceiling"] = {"volumes": [str(keyweir.folder)]}
    result = keyweir("run", *IMAGE.split(), "-v", f"{keyweir.scratch}:/app")
    assert result.returncode == 2 and "the ceiling" in result.stderr and "/app" in result.stderr


@pytest.mark.parametrize(
    "variable",
    [
        "OPENAI_API_KEY",
        "DB_PASSWORD",
        "DB_PASSWORD=hunter2",
        "COPY=user:hunter2",
        f"ANY={KEY}",
        "MY_TOKEN=0123456789ABCDEF0123456789ABCDEF",
        "URL=postgres://app:0123456789abcdef0123456789@db/app",
        "ANY=aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dF3h",
    ],
)
def test_no_key_gets_in_through_the_option(keyweir, variable):
    keyweir.env.update(OPENAI_API_KEY=KEY, DB_PASSWORD="hunter2")
    value = variable.partition("=")[2] or keyweir.env[variable]
    for words in ["wrap", "--allow", "a.example"], ["run", *IMAGE.split()], ["exec", "web"]:
        result = keyweir(*words, "-e", variable, "--", "env")
        assert (result.returncode, result.stdout) == (2, "")
        assert "--secret" in result.stderr and value not in result.stderr


def test_wrap_takes_variables_and_gives_placeholders_for_secrets(keyweir):
    keyweir.env.update(OPENAI_API_KEY=KEY)
    keyweir.write("pin", "s3cr3t-pin")
    pin = {"name": "PIN", "hosts": ["api.openai.com"], "from": "file:pin"}
    plain = {
        "POSTGRES_PASSWORD": "postgres",
        "DATABASE_URL": "postgres://postgres:postgres@localhost:5432/app",
        "TLS_KEY": "/etc/ssl/private/server.key",
        "COMMIT": "3e73f63a1b2c3d4e5f60718293a4b5c6d7e8f901",
        "EMPTY": "",
    }
    typed = [*map("=".join, plain.items()), "OPENAI_API_KEY", "COPY=s3cr3t-pin"]
    result = keyweir.wrap(
        ["env"],
        options=[word for variable in typed for word in ("-e", variable)],
        allow=["api.openai.com"],
        secrets=["OPENAI_API_KEY", pin],
    )
    got = dict(line.split("=", 1) for line in result.stdout.splitlines())
    assert plain.items() <= got.items(), result.stderr
    assert got["OPENAI_API_KEY"].startswith("sk-") and got["COPY"] == got["PIN"]
    assert KEY not in result.stdout and "s3cr3t" not in result.stdout


def detached(keyweir, id):
    """A detached sandbox that prints nothing itself, and the file of its output."""
    keyweir.prefix = ["unshare", "--mount"]
    netns = keyweir.scratch / "netns"
    result = keyweir("attach", "-d", "--id", id, "--allow", "a.example", "--netns", netns)
    assert result.returncode == 0, result.stderr
    keyweir.callback(keyweir, "stop", id)
    return keyweir.state / f"logs/{id}.out"


def test_logs_tells_a_foreground_run_from_an_earlier_detached_one(keyweir):
    assert keyweir.wrap("echo lost", options=["--id", "a"]).returncode == 0
    result = keyweir("logs", "a")
    assert result.returncode == 2 and "foreground" in result.stderr
    detached(keyweir, "a").write_bytes(b"one\n\x1b[1mtwo\nthree")
    assert keyweir("stop", "a").returncode == 0
    assert keyweir("logs", "-f", "a").stdout == "one\n\x1b[1mtwo\nthree"
    assert keyweir("logs", "-n", "2", "a").stdout == "\x1b[1mtwo\nthree"
    assert keyweir("logs", "-n", "0", "a").stdout == ""
    assert keyweir.wrap("echo lost", options=["--id", "a"]).returncode == 0
    assert "in the foreground" in keyweir("logs", "--tail", "1", "a").stdout
    with open("/dev/full", "w") as full:
        assert keyweir("logs", "a", stdout=full).returncode == 125


@pytest.mark.vm
@pytest.mark.slow
def test_logs_follows_output_that_is_trimmed_meanwhile(keyweir):
    last = 3_000_000
    box = keyweir.detach(["sh", "-c", f"echo 0; until [ -e /go ]; do sleep 0.1; done; seq {last}"])
    follower = keyweir.popen("logs", "-f", box.id, text=True)
    assert follower.stdout.readline() == "0\n"
    follower.send_signal(signal.SIGSTOP)
    box.exec("touch /go")
    wait_for(lambda: not box.is_running(), "the sandbox's end", 300)
    follower.send_signal(signal.SIGCONT)
    before, mark, after = follower.stdout.read().partition(" bytes of output were dropped here")
    start, _, dropped = before.rpartition("\nkeyweir: ")
    end = after.partition("\n")[2]
    whole = "".join(f"{number}\n" for number in range(1, last + 1))
    assert mark and whole.startswith(start) and whole.endswith(end)
    assert len(start) + int(dropped) + len(end) == len(whole) and follower.wait() == 0


def test_attach_to_a_running_sandbox_points_to_exec_and_logs(keyweir):
    box = keyweir.start()
    result = keyweir("attach", box.id)
    assert result.returncode == 2 and f"'keyweir exec {box.id}'" in result.stderr
    assert f"'keyweir logs -f {box.id}'" in result.stderr
    assert "--netns" in keyweir("attach", "other").stderr
