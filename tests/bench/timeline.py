"""How soon the timeline answers in Chromium, on a large log."""
import argparse
import time

from lab import Keyweir
from lab.browser import Browser, Tab
from lab.sample_log import write_sample_log

from .report import report


def ms_of(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def one_visit(browser, page, events):
    """Each step is timed from its input to the frame that shows its result."""
    tab = Tab(browser)
    taken = {"first usable view": ms_of(lambda: tab.visit(page.as_uri()))}
    assert tab.text("#matches") == f"{events:,} records"
    steps = {
        "first search": lambda: tab.enter("#search", "numpy"),
        "next search": lambda: tab.enter("#search", "openai post"),
        "select a period": lambda: tab.drag("#plot", 0.1, 0.9),
        "detail view": lambda: tab.click("#rows .row", "http"),
        "clear the filters": lambda: tab.click("#clear"),
        "jump to the last event": lambda: tab.focus("#list").press("End"),
    }
    for label, action in steps.items():
        before = tab.text("body")
        taken[label] = ms_of(action)
        assert tab.text("body") != before, f"{label} changed nothing"
    assert not tab.errors
    tab.close()
    return taken


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench timeline", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--events", type=int, default=100_000)
    options = parser.parse_args()
    with Keyweir() as keyweir, Browser(keyweir.namespace) as browser:
        log = write_sample_log(keyweir.folder / "sample.jsonl", options.events)
        page = keyweir.folder / "report.html"

        def write_report():
            result = keyweir("audit", "report", log, "-o", page)
            assert result.returncode == 0, result.stderr

        writing = [ms_of(write_report) for _ in range(options.rounds)]
        visits = [one_visit(browser, page, options.events) for _ in range(options.rounds)]
        print(f"{options.events:,} events make a page of {page.stat().st_size / 1e6:.1f} MB")
    report("audit report", writing, "ms")
    for label in visits[0]:
        report(f"timeline: {label}", [visit[label] for visit in visits], "ms")


if __name__ == "__main__":
    main()
