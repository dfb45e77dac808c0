"""The Sandboxfile's JSON Schema agrees with the reader, which names its own keys in its errors."""
import copy
import json
import re

import jsonschema
import pytest
import yaml

from lab import REPOSITORY, manual

SCHEMA = json.loads((REPOSITORY / "conf/sandboxfile.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
EVERY_KEY = yaml.safe_load(
    """
    x-anything: [1]
    sandboxes:
      empty:
      full:
        image: busybox
        command: [sleep, 1]
        entrypoint: [env]
        user: 1000
        workdir: /app
        env: {CI: 1}
        volumes: [".:/app:ro", ".:/copy:private", "tmpfs:/scratch"]
        ports: [8080]
        persist: true
        cpus: 2
        memory: 1Gi
        disk: 4096
        disk_rate: 50MB/s
        network_rate: 10M/s
        timeout: 2 hours
        idle_timeout: never
        hide: ~/.kube
        expose: [~/.netrc, $DATABASE_URL]
        network:
          mode: observe
          inspect: all
          passthrough: [{host: pinned.example, ports: [443]}]
          limits: {upload: 50M, requests: 600/min, tokens: 1, connections: 1, names: 1}
          allow:
            - {host: a.example, ports: 443, methods: GET, paths: /a, private: true, limits: {}}
            - {git: b.example/c, push: [d], private: false, limits: {}}
            - preset:pypi
          block:
            - {host: "*.e.example", ports: 80-90, methods: [PUT], paths: [/f], except: g.e.example}
            - {git: b.example/h}
        secrets:
          - name: A
            hosts: [a.example]
            from: env:B
            methods: [GET]
            paths: [/a]
            in: [path]
            inject: {header: X-Key, value: "Key {}"}
            exclusive: true
            placeholder: placeholder
            ttl: 60
            on_misuse: kill
          - name: C
            hosts: a.example
            sigv4: {services: s3, regions: [r], key_id: "env:D", session_token: "file:e"}
    """
)


def check(keyweir, tree):
    keyweir.write("Sandboxfile", json.dumps(tree))
    return keyweir("check")


def places(value, path=()):
    yield path, value
    if isinstance(value, (dict, list)):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(child, (*path, key))


def with_value(path, value):
    tree = parent = copy.deepcopy(EVERY_KEY)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return tree


def test_it_takes_every_example_and_every_key(keyweir):
    VALIDATOR.check_schema(SCHEMA)
    for tree in EVERY_KEY, *map(yaml.safe_load, manual.sandboxfiles().values()):
        VALIDATOR.validate(tree)
        assert check(keyweir, tree).stderr == ""


def test_both_know_the_same_keys(keyweir):
    known_to_reader = set()
    for path, value in places(EVERY_KEY):
        if isinstance(value, dict) and path[-1:] not in [("sandboxes",), ("env",)]:
            tree = with_value((*path, "zzzzzzzz"), 1)
            assert not VALIDATOR.is_valid(tree), path
            keys = re.search("the keys here are: (.*)", check(keyweir, tree).stderr)[1].split()
            known_to_reader.add(frozenset(keys) - {"x-"} - ({"git"} if "host" in keys else set()))
    in_schema = {frozenset(keys) for path, keys in places(SCHEMA) if path[-1:] == ("properties",)}
    assert in_schema - {frozenset(["preset"])} == known_to_reader


def test_both_know_the_same_presets():
    presets = list(yaml.safe_load((REPOSITORY / "conf/presets.yaml").read_text()))
    rule = SCHEMA["definitions"]["allowRule"]
    listed = [names for path, names in places(rule) if path[-1:] == ("enum",)]
    assert listed == [[f"preset:{name}" for name in presets], presets]


@pytest.mark.parametrize(
    "place, good, bad",
    [
        ("cpus", 64, 65),
        ("memory", "1.5 GB", "lots"),
        ("disk_rate", "1Gi/s", "50M"),
        ("timeout", "90s", "1h30m"),
        ("workdir", "/", "app"),
        ("persist", False, "maybe"),
        ("volumes", ".:/a", "data"),
        ("env", "Z=b", {"1A": "b"}),
        ("secrets", None, "sk-pasted"),
        ("network mode", "enforce", "audit"),
        ("network inspect", "needed", True),
        ("network limits names", 1000000, 1000001),
        ("network limits connections", 8192, 0),
        ("network limits tokens", 2**32 - 1, 2**32),
        ("network limits requests", "5/10s", 5),
        ("network allow 2", {"preset": "npm"}, "preset:pip"),
        ("network allow 0 methods", ["GET"], []),
        ("network allow 0 paths", "*", "v1"),
        ("network block 1", "b.example", "preset:npm"),
        ("secrets 0 on_misuse", "log", "ignore"),
        ("secrets 0 in", "form:a", "body"),
        ("secrets 0 from", "file:a", "a"),
        ("secrets 0 placeholder", "a" * 8, "a" * 7),
    ],
)
def test_both_draw_the_same_line(keyweir, place, good, bad):
    path = ["sandboxes", "full", *(int(key) if key.isdigit() else key for key in place.split())]
    for value, is_valid in (good, True), (bad, False):
        tree = with_value(path, value)
        assert VALIDATOR.is_valid(tree) == (check(keyweir, tree).returncode == 0) == is_valid, value
