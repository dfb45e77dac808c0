"""Every example Sandboxfile, as people save and type it. No packet is sent."""
import codecs
import json
import re

import pytest
import yaml

from lab import manual, sandboxfile

EXAMPLES = manual.sandboxfiles()
LISTS = "allow block secrets hosts methods paths ports push volumes in services regions".split()
examples = pytest.mark.parametrize("text", EXAMPLES.values(), ids=EXAMPLES)


def check(keyweir, text):
    (keyweir.folder / "Sandboxfile").write_bytes(text if isinstance(text, bytes) else text.encode())
    return keyweir("check")


def rewritten(value, change, key=None):
    """`change(key, value)` replaces each value, the innermost first. An item has its list's key."""
    if isinstance(value, dict):
        value = {k: rewritten(v, change, k) for k, v in value.items()}
    elif isinstance(value, list):
        value = [rewritten(item, change, key) for item in value]
    return change(key, value)


def single(key, value):
    return value[0] if key in LISTS and isinstance(value, list) and len(value) == 1 else value


def in_capitals(key, value):
    if not isinstance(value, str):
        return value
    if key in ("allow", "block", "host", "hosts", "memory", "ttl", "on_misuse", "requests"):
        return value.upper()
    if key in ("git", "from", "in"):
        return re.sub(r"^[^/:]+", lambda start: start[0].upper(), value)
    return {"services": str.upper, "regions": str.upper, "methods": str.lower}.get(key, str)(value)


def pasted(key, value):
    if not isinstance(value, str) or ":" in value or value[0].isdigit():
        return value
    if key == "git":
        return f"git@{value.replace('/', ':', 1)}.git"
    return f"https://{value}/#top" if key in ("allow", "block", "hosts") else value


def sized(suffix):
    return lambda key, value: value + suffix if key in ("memory", "disk", "upload") else value


def merged(tree):
    """Each sandbox comes from an anchor, whose image its own replaces."""
    ((name, sandbox),) = tree["sandboxes"].items()
    base = yaml.safe_dump({**sandbox, "image": "NO IMAGE"}, default_flow_style=True, width=9999)
    return f"x-base: &base {base}sandboxes:\n  {name}:\n    <<: *base\n    image: busybox\n"


def forms(text):
    tree = yaml.safe_load(text)
    windows = text.replace("\n", "\r\n")
    changes = {
        "single values": single,
        "capitals": in_capitals,
        "pasted URLs": pasted,
        **{f"1G{suffix}": sized(suffix) for suffix in ("B", "i", "iB", "b")},
    }
    return {
        "BOM": "\ufeff" + text,
        "CRLF": windows,
        "CR": text.replace("\n", "\r"),
        "UTF-16 LE": codecs.BOM_UTF16_LE + windows.encode("utf-16-le"),
        "UTF-16 BE": codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        "no last newline": text.rstrip(),
        "trailing spaces": text.replace("\n", "  \n"),
        "indented": re.sub(r"(?m)^", "    ", text),
        "document marks": f"%YAML 1.2\n---\n{text}...\n---\n",
        "flow style": yaml.safe_dump(tree, default_flow_style=True),
        "quoted and tagged": yaml.safe_dump(tree, default_style='"'),
        "JSON with tabs": json.dumps(tree, indent="\t"),
        "anchors": merged(tree),
        **{name: yaml.safe_dump(rewritten(tree, change)) for name, change in changes.items()},
    }


def meaning(result, form):
    """What `check` says, but for where it quotes the file."""
    assert result.returncode == 0, f"{form}: {result.stderr}"
    text = re.sub(r"\(PRESET:\w+\)| to \S+(, \S+)*", lambda q: q[0].lower(), result.stdout)
    if form == "capitals":
        return text.lower()
    if form == "pasted URLs":  # An allowed https:// rightly leaves out plain HTTP.
        return re.sub(r"https://|/#top|, HTTP on 80", "", text)
    return text


@examples
def test_each_form_reads_like_the_clean_file(keyweir, text):
    clean = check(keyweir, text)
    assert "may reach\n" in clean.stdout, clean.stderr
    for form, content in forms(text).items():
        assert meaning(check(keyweir, content), form) == meaning(clean, form), form


@examples
def test_each_slip_gets_its_line_and_its_fix(keyweir, text):
    block_style = yaml.safe_dump(yaml.safe_load(text))
    starred = re.sub(r"( +)allow:\n", r"\g<0>\1- *.example.org\n", block_style)
    for slipped, at, says in [
        (text.replace("    network:", "\tnetwork:"), "\tnetwork:", "tabs for indentation; use spa"),
        (text.replace("network:", "netwrok:"), "netwrok:", "did you mean 'network'?"),
        (text.replace("allow:", "Allow:"), "Allow:", "did you mean 'allow'?"),
        (starred, "*.example.org", 'needs quotes, as in "*.example.com"'),
    ]:
        line = slipped[: slipped.index(at)].count("\n") + 1
        for content in slipped, slipped.replace("\n", "\r\n").encode("utf-16"):
            result = check(keyweir, content)
            assert result.returncode == 2 and says in result.stderr, result.stderr
            assert result.stderr.startswith(f"Sandboxfile:{line}:"), result.stderr


def test_values_that_check_does_not_print_are_read_alike(keyweir):
    for size in "64M", "64MB", "64Mi", "64 MiB", "0.0625gb":
        assert check(keyweir, sandboxfile(memory=size, idle_timeout="Never")).returncode == 0
        assert "67108864 bytes" in check(keyweir, sandboxfile(limits={"upload": size})).stdout
    assert "80 on 127.0.0.1:81" in check(keyweir, sandboxfile(ports="LocalHost:81:80/TCP")).stdout
    assert keyweir.wrap("echo $CI", env="CI=a=b").stdout == "a=b\n"


def test_a_pasted_url_under_block_covers_plain_http_too(keyweir):
    blocked = ["https://a.example/", "https://b.example/x", "https://c.example:443"]
    keyweir.write("Sandboxfile", sandboxfile(allow="*", block=[*blocked, "http://d.example"]))
    for url, status in [
        ("http://a.example/", 1),
        ("http://b.example/x", 1),
        ("https://b.example/x", 1),
        ("http://b.example/y", 0),
        ("http://c.example/", 0),
        ("https://d.example/", 0),
    ]:
        assert keyweir("explain", url).returncode == status, url


def in_a_sandbox(keys):
    return "sandboxes: {a: {" + keys + "}}"


TOO_MUCH = {
    "size": (in_a_sandbox("") + "\n" + "#" * (1 << 20), "larger than the limit of 1048576"),
    "depth": ("[" * 1_000_000, "more than 32 deep"),
    "depth by aliases": (
        "x-0: &0 a\n" + "".join(f"x-{n + 1}: &{n + 1} [*{n}]\n" for n in range(40)),
        "more than 32 deep",
    ),
    "aliases of a long text": (
        f"x-a: &a {'a' * 900_000}\n" + in_a_sandbox(f"command: [{'*a,' * 16_000}]"),
        "use fewer aliases",
    ),
    "aliases of a long key": (
        f"x-a: &a {'a' * 500_000}\nx-b: [{'{*a : b},' * 50_000}]",
        "use fewer aliases",
    ),
    "merges that add nothing": (
        f"x-m: &m {{a: 1}}\nx-l: &l [{'*m,' * 100_000}]\nx-z: [{'{<<: *l},' * 70_000}]",
        "use fewer aliases",
    ),
    "words": (in_a_sandbox(f"command: [{'a,' * 400_000}]"), "more than 16384 items"),
    "variables": (in_a_sandbox(f"env: [{'a=,' * 300_000}]"), "more than 16384 items"),
    "presets": (in_a_sandbox(f"network: {{allow: [{'preset:go,' * 90_000}]}}"), "50000 rules"),
    "addresses": (
        in_a_sandbox(f"network: {{block: [{'203.0.113.7,' * 50_001}]}}"),
        "50000 rules",
    ),
    "sandboxes": (
        "sandboxes: {" + "".join(f"a{n}: {{}}," for n in range(1025)) + "}",
        "at most 1024 sandboxes",
    ),
}


@pytest.mark.release
@pytest.mark.parametrize("text, says", TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused_in_little_memory_and_processor_time(keyweir, text, says):
    keyweir.prefix = ["prlimit", f"--as={256 << 20}", "--cpu=5"]
    result = check(keyweir, text)
    assert result.returncode == 2 and says in result.stderr, result.stderr[:300]
