"""The host configuration: one that is cut short, the system's beside a user's, and its bounds."""
import json
import os
import shlex

import psutil
import pytest
import yaml

from lab import Keyweir, sandboxfile, wait_for

FIRST_PART, LAST_PART = "audit: {retain: 7d}\n", "ceiling: {allow: [a.example]}\n"


def use_system_folder(keyweir):
    """Returns the folder that keyweir will see as /etc/keyweir."""
    layer = keyweir.scratch / "etc"
    (layer / "keyweir").mkdir(parents=True)
    mount = f"mount -t overlay overlay -o lowerdir={shlex.quote(str(layer))}:/etc /etc"
    keyweir.prefix = ["unshare", "--mount", "sh", "-ec", f'{mount}; exec "$@"', "sh"]
    return layer / "keyweir"


def test_an_empty_one_is_an_error(keyweir):
    keyweir.write("Sandboxfile", sandboxfile())
    for text in "", "# The ceiling.\n", "---\n", "ceiling:\n":
        result = keyweir("wrap", "--config", keyweir.write("host.yaml", text), "--", "true")
        assert result.returncode == 2 and "is empty; write {}" in result.stderr, text
    assert keyweir("check", "--config", keyweir.write("host.yaml", "{}")).returncode == 0
    system = use_system_folder(keyweir) / "config.yaml"
    system.symlink_to("/not/mounted/yet")
    assert "/etc/keyweir/config.yaml" in keyweir("check", "--config", "host.yaml").stderr
    system.unlink()
    system.touch()
    assert "is empty" in keyweir("check", "--config", "host.yaml").stderr


@pytest.mark.parametrize("is_owner", [True, False])
def test_one_that_is_being_written_is_waited_for(is_owner):
    with Keyweir(ordinary_user=not is_owner) as keyweir:
        keyweir.write("Sandboxfile", sandboxfile(allow=["b.example"]))
        with open(keyweir.folder / "host.yaml", "w") as file:
            file.write(FIRST_PART), file.flush()
            process = keyweir.popen("check", "--config", "host.yaml")

            def waits_or_has_ended():
                os.utime(file.fileno())  # as a writer that goes on would
                with open(f"/proc/{process.pid}/wchan") as wchan:
                    state = psutil.Process(process.pid).status()
                    return "nanosleep" in wchan.read() or state == psutil.STATUS_ZOMBIE

            wait_for(waits_or_has_ended)
            file.write(LAST_PART)
        assert process.wait() == 2 and "ceiling" in process.stderr_file.read_text()


def test_one_whose_writer_stalls_is_refused(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(allow=["b.example"]))
    with open(keyweir.folder / "host.yaml", "w") as file:
        file.write(FIRST_PART), file.flush()
        result = keyweir("check", "--config", "host.yaml")
    assert result.returncode == 2 and "still being written" in result.stderr


def test_the_systems_sinks_apply_beside_the_users(lab, keyweir):
    company, own = lab.origin(), lab.origin()
    system = {**lab.host_config, "audit": {"sinks": [f"otlp+https://{company.name}:443"]}}
    (use_system_folder(keyweir) / "config.yaml").write_text(yaml.safe_dump(system))
    # The user's file has neither the company's resolver nor its CA.
    keyweir.config = {"audit": {"sinks": [f"otlp+http://{own.site.ipv4}:80"]}}
    assert keyweir.wrap("true").returncode == 0
    for sink in company, own:
        scopes = [json.loads(r.body)["resourceLogs"][0]["scopeLogs"][0] for r in sink.requests]
        assert sum(len(scope["logRecords"]) for scope in scopes) == len(keyweir.log.find())


def test_the_sidecars_own_folder_needs_no_approval(keyweir):
    (use_system_folder(keyweir) / "Sandboxfile").write_text(sandboxfile(expose=["$A"]))
    keyweir.prefix += ["env", "--chdir", "/etc/keyweir"]
    assert keyweir("wrap", "--", "true").returncode == 0


def test_a_local_image_is_bounded_like_a_volume(keyweir):
    keyweir.config = {"ceiling": {"volumes": [str(keyweir.folder)]}}
    keyweir.write("root/file", "")
    (keyweir.folder / "link").symlink_to(keyweir.home)
    for image in "./root", "python:3.12":
        keyweir.write("Sandboxfile", sandboxfile(image=image))
        assert keyweir("check").returncode == 0
    for image in "~", "./link", "../home", "oci:../home:tag":
        assert "lies outside" in keyweir("run", "--image", image).stderr, image
        keyweir.write("Other", sandboxfile(image=image))
        assert "lies outside" in keyweir("check", "-f", "Other").stderr, image


def test_the_limits_of_a_ceilings_rule_hold(keyweir):
    def rule(upload):
        return {"host": "a.example", "limits": {"upload": upload}}

    keyweir.config = {"ceiling": {"allow": [rule("2M")]}}
    for keys, status in [
        ({"allow": [rule("1M")]}, 0),
        ({"allow": ["a.example"], "limits": {"upload": "2M"}}, 0),
        ({"allow": [rule("3M")]}, 2),
        ({"allow": ["a.example"]}, 2),
    ]:
        keyweir.write("Sandboxfile", sandboxfile(**keys))
        assert keyweir("check").returncode == status, keys


def test_options_keep_to_a_tenants_grants(keyweir):
    keyweir.config = {"tenants": {"a": {"images": [f"{keyweir.folder}/granted"]}}}
    keyweir.write("Sandboxfile", sandboxfile(image="./granted"))
    for arguments, key in [
        (["run", "--image", "./other"], "images"),
        (["run", "--disk", "work"], "persist"),
        (["attach", "--tap", "vm0"], "taps"),
        (["attach", "--netns", keyweir.scratch / "netns"], "namespaces"),
    ]:
        process = keyweir.popen(*arguments, "--tenant", "a")
        assert process.wait(timeout=20) == 2, arguments
        assert f"the tenant's '{key}'" in process.stderr_file.read_text(), arguments


@pytest.mark.vm
def test_a_tenant_gets_no_disk_of_an_image_that_it_lacks(keyweir):
    assert keyweir.run("true", options=["--disk", "work"]).returncode == 0
    keyweir.config = {"tenants": {"a": {"persist": True, "images": ["python:*"]}}}
    result = keyweir("run", "--tenant", "a", "--disk", "work", "--", "true")
    assert result.returncode == 2 and "the disk 'work' was made from" in result.stderr
