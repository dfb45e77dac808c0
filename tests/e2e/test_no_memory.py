"""Allocations that fail. A request may be lost to one, and a run; no promise may."""
import itertools
import re
import time

import pytest

from lab.interference import Interference
from lab.traffic import KEY, Client

pytestmark = [pytest.mark.release, pytest.mark.timeout(600)]
CRASH = re.compile(r"Segmentation fault|Aborted|Bus error|Bad system call|Illegal instruction")


@pytest.fixture
def plans(keyweir):
    keyweir.expect_gate_restart = True
    return Interference(keyweir)


def assert_no_crash(keyweir, plan, status=0):
    assert status >= 0 and not CRASH.search(keyweir.last_error), plan.describe_place()


@pytest.mark.parametrize(
    "program", [pytest.param("supervisor", marks=pytest.mark.slow), "netd", "gate"]
)
def test_each_allocation_of_a_start_fails_in_turn(scene, keyweir, plans, program):
    plan = getattr(plans, program)
    script = f"echo $OPENAI_API_KEY; curl -sm1 {scene.denied.url} http://{scene.denied.ipv4}; true"
    for tried in itertools.count():
        plan.new_places = 1
        result = keyweir.wrap(script, **scene.keys)
        assert_no_crash(keyweir, plan, result.returncode)
        assert KEY not in result.stdout + keyweir.log.text, plan.describe_place()
        assert result.returncode == 0 or result.stderr, plan.describe_place()
        if plan.new_places and not plan.skip_first:
            break
        # Finding an allocation's place is slow, so the next start skips those that this one saw.
        # The last start skips none, which shows that no place was missed.
        plan.skip_first = 0 if plan.new_places else plan.last_index
    assert tried > 30 and result.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("program", ["netd", "gate"])
def test_each_allocation_of_traffic_fails_in_turn(scene, keyweir, plans, program):
    plan, box = getattr(plans, program), None
    for exchange in Client.EXCHANGES:
        last_refusal = time.monotonic()
        while True:
            if not box or box.process.poll() is not None:
                box = scene.start()
                client = Client(scene, box)
            # Most lost requests are only slow to fail, so patience grows while none is refused.
            client.patience = 0.1 + time.monotonic() - last_refusal
            plan.new_places = 1
            is_served = client.attempt(exchange)
            was_spared, plan.new_places = plan.new_places, 0
            assert_no_crash(keyweir, plan, box.process.poll() or 0)
            if not was_spared:
                last_refusal = time.monotonic()
            elif is_served:
                break
            else:
                time.sleep(0.02)  # service can take seconds to return, so do not spin
            assert time.monotonic() < last_refusal + 30, f"no {exchange}: {plan.describe_place()}"
    assert plan.refused > 30
