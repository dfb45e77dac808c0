"""Tests that need hardware virtualisation. test_run.py runs them in the nested machine."""
import errno

import pytest

from lab.interference import Interference

pytestmark = pytest.mark.vm
KVM_CREATE_VM, KVM_RUN = 0xAE01, 0xAE80
MISC_ENABLE, FAST_STRINGS = 0x1A0, 1


def fail(plan, request, code, times):
    plan.failing_ioctl, plan.ioctl_errno, plan.ioctl_failures = request, code, times


def test_a_busy_host_gives_one_package_of_cpus_with_fast_strings(keyweir):
    vmm = Interference(keyweir).vmm
    fail(vmm, KVM_CREATE_VM, errno.EINTR, 3)
    vmm.msr_index = MISC_ENABLE
    topology = "/sys/devices/system/cpu/cpu1/topology"
    result = keyweir.run(
        ["cat", f"{topology}/package_cpus_list", f"{topology}/core_cpus_list"],
        options=["--engine", "kvm"],
        cpus=2,
    )
    assert (result.returncode, result.stdout) == (0, "0-1\n1\n"), result.stderr
    assert vmm.ioctl_failures == 0 and vmm.msr_value & FAST_STRINGS


def test_qemu_takes_over_from_an_engine_that_cannot_boot_unless_that_was_asked_for(keyweir):
    fail(Interference(keyweir).vmm, KVM_RUN, errno.EFAULT, 2)
    cause = "KVM cannot run the guest: Bad address (exit reason 0)"
    result = keyweir.run("true", options=["--engine", "kvm"])
    assert result.returncode == 125 and cause in result.stderr and "QEMU" not in result.stderr

    keyweir.write("shared/note", "from a volume\n")
    result = keyweir.run(
        "cat - /shared/note /sys/devices/system/clocksource/*/available_clocksource; exit 7",
        input="typed\n",
        volumes=["./shared:/shared"],
    )
    assert result.returncode == 7 and cause in result.stderr and "QEMU" in result.stderr
    assert result.stdout.startswith("typed\nfrom a volume\n") and "kvm-clock" in result.stdout
    assert len(keyweir.log.find("exec", exit=7)) == 1
