"""Waiting for a condition, so that no test sleeps for a guessed time."""
import time


def wait_for(condition, what="the condition", timeout=20):
    """Returns the first true value of `condition()`. `what` may be a function, called late."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up on {what() if callable(what) else what}"
        time.sleep(0.01)
    return value
