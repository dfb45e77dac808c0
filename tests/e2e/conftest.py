"""Fixtures for tests of the built program. tests/lab/__init__.py shows how to use them."""
import signal

import pytest

import lab as laboratory
from lab.traffic import Scene

# A shell's background job ignores these, and the programs under test would inherit that.
for ignored, usual in (signal.SIGINT, signal.default_int_handler), (signal.SIGQUIT, signal.SIG_DFL):
    if signal.getsignal(ignored) == signal.SIG_IGN:
        signal.signal(ignored, usual)


@pytest.fixture
def lab():
    with laboratory.Lab() as made:
        yield made


@pytest.fixture(scope="module")
def shared_lab():
    """One lab for a whole file, for sandboxes and servers that are slow to start."""
    with laboratory.Lab() as made:
        yield made


@pytest.fixture
def ordinary_user():
    """Whom `keyweir` runs as. Mark a test `both_users` or `as_ordinary_user` to change it."""
    return False


@pytest.fixture
def keyweir(request, ordinary_user):
    """The program: on the lab's host if the test uses `lab`, else with no network at all."""
    network = request.getfixturevalue("lab") if "lab" in request.fixturenames else None
    with laboratory.Keyweir(network, ordinary_user) as program:
        yield program


@pytest.fixture
def scene(lab, keyweir):
    """Origins and a policy for mixed traffic. At the end, nothing has leaked or lacks a record."""
    made = Scene(lab, keyweir)
    yield made
    made.check()


@pytest.fixture(scope="session")
def guest_root():
    return laboratory.guest_root()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_users"):
        metafunc.parametrize("ordinary_user", [False, True], ids=["root", "user"])
    elif metafunc.definition.get_closest_marker("as_ordinary_user"):
        metafunc.parametrize("ordinary_user", [True], ids=["user"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # The first guest on a machine waits for its kernel to be built.
        if item.get_closest_marker("vm") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(1200))
        # Tests that share a running sandbox go to one worker, which then starts it only once.
        if {"shared_lab", "world"} & set(item.fixturenames):
            how = getattr(item, "callspec", None) and item.callspec.params.get("how")
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{how}"))
