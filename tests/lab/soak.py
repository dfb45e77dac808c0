"""A long run and many short ones, after which nothing may have grown. scripts/soak starts it."""
import argparse
import contextlib
import functools
import time

import psutil

from . import Keyweir, Lab, wait_for
from .api import Daemon
from .foreign import attach, end
from .processes import is_running
from .traffic import KEY, Client, Clients, Scene
from .usage import host_state, usage_by_program, usage_of

# What an allocator's leftovers may differ by between two quiet moments.
SLACK_KIB = 256
RELOAD_EVERY = 200
WARM_EXCHANGES = 200


def _expect_no_growth(before, measure):
    """`measure()` gives a Usage for each program. Returns the one that passed."""
    latest = {}

    def has_settled():
        latest.update(measure())
        return all(
            latest[name].descriptors <= was.descriptors and latest[name].kib <= was.kib + SLACK_KIB
            for name, was in before.items()
        )

    wait_for(has_settled, lambda: f"a return to {before}, from {latest}")
    return {
        name: f"{was.kib} -> {latest[name].kib} KiB, "
        f"{was.descriptors} -> {latest[name].descriptors} descriptors"
        for name, was in before.items()
    }


def soak(scene, seconds=0, exchanges=0, pause=0.0):
    """One sandbox serves traffic and reloads, so long and so many exchanges. Returns figures."""
    keyweir, box = scene.keyweir, scene.start()
    host = host_state(scene.lab, scene.keyweir)

    def serve(seconds, exchanges):
        ends = time.monotonic() + seconds
        with Clients(scene, box, patience=60, pause=pause) as clients:
            while time.monotonic() < ends or clients.served.total() < exchanges:
                clients.await_count(clients.served.total() + RELOAD_EVERY)
                assert keyweir("reload", run).returncode == 0 and not clients.failed, clients.failed
        assert not clients.failed, clients.failed
        return clients.served.total()

    def measure():
        scene.hang_up()
        return usage_by_program(box.pid)

    run, gate = box.id, box.gate_pid
    serve(seconds / 20, WARM_EXCHANGES)
    scene.hang_up()
    wait_for(lambda: not scene.lab.host.run("ss", "-Htn", "state", "close-wait").stdout)
    before = measure()
    assert {"keyweir", "keyweir-netd", "keyweir-gate"} <= set(before)
    served = serve(seconds, exchanges)
    figures = _expect_no_growth(before, measure)
    assert box.gate_pid == gate
    assert (now := host_state(scene.lab, scene.keyweir)) == host, (host, now)
    assert box.stop() == 0, box.stderr
    assert keyweir("audit", "verify", box.log.path).returncode == 0
    return {"exchanges": served, **figures}


class Cycles:
    """Each method starts a sandbox in one way, and ends it."""

    def __init__(self, scene):
        self._scene, self._keyweir = scene, scene.keyweir
        self.daemon = Daemon(scene.keyweir, tenant={})
        self._processes = []
        # With a start-up file to redact, each `wrap` also starts keyweir-parse.
        scene.keyweir.write(scene.keyweir.home / ".bashrc", f"export OPENAI_API_KEY={KEY}\n")

    def _watch(self, box):
        """A namespace that lingers keeps its end of a veth, and so the host's end too."""
        self._processes += box.processes()
        for pid in box.gate_pid, box.shell_pid:
            self._scene.lab.host.ip(f"link add w{pid} type veth peer name watch netns {pid}\n")

    def _use(self):
        box = self._scene.start()
        self._watch(box)
        assert "OPENAI_API_KEY" in (start_up := box.sh("cat ~/.bashrc").stdout)
        assert KEY not in start_up
        assert Client(self._scene, box).call_with_key()
        return box

    def wrap(self):
        box = self._use()
        assert box.stop() == 0
        box.process.stdout.close()

    def wrap_killed(self):
        box = self._use()
        box.process.kill()
        box.stop()
        box.process.stdout.close()

    def attach_tap(self):
        with attach(self._keyweir, "--tap", "vm0", **self._scene.keys) as supervisor:
            self._processes += psutil.Process(supervisor.pid).children()
            assert end(supervisor) == 0

    def through_daemon(self):
        client, path = self.daemon.of("tenant"), "/v1/sandboxes"
        keys = {"network": {"allow": [self._scene.files.name]}}
        client("POST", path, {"id": "job", "sandbox": keys, "attach": {}}, expect=201)
        for supervisor in self.daemon.supervisors().values():
            self._processes += [supervisor, *supervisor.children()]
        client("DELETE", f"{path}/job", expect=204)

    def microvm(self):
        scene = self._scene
        result = self._keyweir.run(f"curl -f {scene.files.url}", **scene.keys)
        scene.logs.append(self._keyweir.log)
        assert result.returncode == 0, result.stderr

    def leftovers(self):
        self._processes = list(filter(is_running, self._processes))
        assert self._keyweir("ls").returncode == 0  # removes a killed run's control socket
        zombies = psutil.Process(self.daemon.process.pid).children()
        return self._processes + zombies + list(self._keyweir.state.glob("**/run/*.sock"))


def cycle(scene, count, microvms=0):
    """Starts and ends so many sandboxes, in every way. Returns figures."""
    cycles = Cycles(scene)
    ways = [cycles.wrap, cycles.through_daemon, cycles.wrap_killed, cycles.attach_tap]
    host = host_state(scene.lab, scene.keyweir)

    def measure():
        return {"daemon": usage_of(cycles.daemon.process.pid)}

    for way in ways:
        way()
    before = measure()
    for number in range(count):
        is_microvm = microvms and number % (count // microvms) == 0
        (cycles.microvm if is_microvm else ways[number % len(ways)])()
    wait_for(lambda: not cycles.leftovers(), lambda: f"the end of {cycles.leftovers()}")
    state = functools.partial(host_state, scene.lab, scene.keyweir)
    wait_for(lambda: state() == host, state, timeout=60)
    return {"cycles": count, **_expect_no_growth(before, measure)}


@contextlib.contextmanager
def _new_scene():
    with Lab() as lab, Keyweir(lab) as keyweir:
        yield (scene := Scene(lab, keyweir))
        scene.check()


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("--minutes", type=float, default=20, help="of traffic; 0 for none")
    parser.add_argument("--cycles", type=int, default=1000, help="starts and stops; 0 for none")
    options = parser.parse_args()
    if options.minutes:
        with _new_scene() as scene:
            print(soak(scene, seconds=options.minutes * 60, pause=0.05), flush=True)
    if options.cycles:
        with _new_scene() as scene:
            print(cycle(scene, options.cycles, microvms=options.cycles // 50), flush=True)


if __name__ == "__main__":
    main()
