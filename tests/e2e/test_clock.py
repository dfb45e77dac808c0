"""Clocks that jump. Only keyweir's processes see it: the clients and the machine keep theirs."""
import time

import pytest

from lab import wait_for
from lab.interference import Interference
from lab.traffic import Client, Clients

pytestmark = pytest.mark.release
HOUR, DAY, YEAR = 3600, 86400, 365 * 86400


@pytest.fixture
def clocks(keyweir):
    plans = Interference(keyweir)

    def set_all(**fields):
        for plan in plans.supervisor, plans.netd, plans.gate:
            for name, value in fields.items():
                setattr(plan, name, value)

    return set_all


def test_a_wall_clock_that_is_set_by_hours_costs_no_request(scene, keyweir, clocks):
    box = scene.start()
    with Clients(scene, box, patience=60) as clients:
        for shift in 0, 30 * HOUR, -30 * HOUR, 0:
            clocks(wall_shift_s=shift)
            clients.await_service()
    assert not clients.failed and box.stop() == 0
    times = [record["time"] for record in box.log.find()]
    assert times != sorted(times) and keyweir("audit", "verify", box.log.path).returncode == 0


@pytest.mark.parametrize("shift", [20 * YEAR, -50 * YEAR])
def test_service_returns_once_a_clock_that_was_years_off_is_right(scene, keyweir, clocks, shift):
    box = scene.start()
    client = Client(scene, box)
    assert client.call_with_key()
    clocks(wall_shift_s=shift)
    assert not client.attempt("call_with_key") and client.download()
    clocks(wall_shift_s=0)
    assert client.call_with_key() and box.stop() == 0
    assert keyweir("audit", "verify", box.log.path).returncode == 0


def test_setting_the_clock_neither_revives_a_secret_nor_refills_a_limit(scene, clocks):
    box = scene.start(secrets=[{"name": "OPENAI_API_KEY", "ttl": "1h"}], limits={"requests": "8/h"})
    client, url = Client(scene, box), f"http://{scene.files.name}/"
    clocks(wall_shift_s=2 * HOUR)
    assert client.call_with_key()
    clocks(sleep_s=2 * HOUR, wall_shift_s=-DAY)
    assert not client.attempt("call_with_key") and len(scene.api.requests) == 2
    assert [box.request(url).status for _ in range(9)][-1] == 429
    clocks(wall_shift_s=DAY)
    assert box.request(url).status == 429


def test_service_goes_on_after_a_days_sleep(scene, lab, clocks):
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        asked = len(lab.dns.queries)
        clocks(sleep_s=DAY)
        clients.await_service()
    assert (scene.api.name, "A") in lab.dns.queries[asked:], "an answer outlived its TTL"
    assert box.stop() == 0


def error_bounds(box, shift=0):
    """How far ahead the guest's clock is, at least and at most. The truth lies between the two."""
    before = time.time()
    box.stdin.write(b"date +%s.%N\n")
    box.stdin.flush()
    guests = float(box.stdout.readline()) - shift
    return guests - time.time(), guests - before


@pytest.mark.vm
def test_a_guests_clock_is_the_hosts_from_its_first_command_on(keyweir):
    (keyweir.folder / "project").mkdir()
    # As make does, it compares the time that the host gave a file with its own.
    script = "touch /project/new; date -r /project/new +%s.%N; date +%s.%N"
    written, now = map(float, keyweir.run(script, volumes=["./project:/project"]).stdout.split())
    assert written < now + 0.1 and now < time.time()


@pytest.mark.vm
def test_a_guest_follows_the_hosts_sleep_and_a_clock_that_is_set_back(keyweir):
    plans = Interference(keyweir)
    box = keyweir.popen(*keyweir.arguments("run", ["sh"]))

    def is_in_step(shift):
        least, most = error_bounds(box, shift)
        return least < 0.01 and most > -0.01

    wait_for(lambda: is_in_step(0), timeout=60)
    plans.vmm.sleep_s = DAY
    wait_for(lambda: is_in_step(DAY))
    plans.vmm.wall_shift_s = -2 * DAY
    wait_for(lambda: is_in_step(-DAY))
    box.stdin.close()
    assert box.wait() == 0


@pytest.mark.vm
def test_sleep_does_not_use_up_the_idle_timeout(keyweir):
    plans = Interference(keyweir)
    box = keyweir.popen(*keyweir.arguments("run", "echo; sleep 3", idle_timeout="1h"))
    box.stdout.readline()
    while box.poll() is None:
        plans.supervisor.sleep_s += DAY
        plans.netd.sleep_s += DAY
        time.sleep(0.05)
    assert box.returncode == 0 and not keyweir.log.find("finding")
