"""Headless Chromium in a namespace, driven over its debugging pipe with real input events."""
import base64
import contextlib
import itertools
import json
import os
import pathlib
import subprocess
import tempfile

from .servers import PATIENCE
from .waiting import wait_for

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--remote-debugging-pipe",
]
KEY_CODES = {
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "End": 35,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
}
SHIFT = 8


class Browser(contextlib.ExitStack):
    def __init__(self, namespace):
        super().__init__()
        home = self.enter_context(
            tempfile.TemporaryDirectory(prefix="kw-browser-", ignore_cleanup_errors=True)
        )
        # Chromium takes orders on descriptor 3 and answers on 4.
        self._process = namespace.popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
            + [*FLAGS, f"--user-data-dir={home}/profile"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home},
        )
        self.callback(self._quit)
        self._numbers = itertools.count(1)
        self._unread = b""
        self.events = []

    def _quit(self):
        self._process.stdin.close()
        self._process.wait(PATIENCE)
        self._process.stdout.close()

    def _receive(self):
        while b"\0" not in self._unread:
            piece = self._process.stdout.read1(1 << 20)
            assert piece, "Chromium ended"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, session=None, **params):
        order = {"id": next(self._numbers), "method": method, "params": params}
        if session:
            order["sessionId"] = session
        self._process.stdin.write(json.dumps(order).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != order["id"]:
            self.events.append(message)
        assert "error" not in message, (order, message)
        return message["result"]


class Tab:
    """`requests` and `errors` are all that its pages asked for and complained of."""

    def __init__(self, browser, width=1440, height=1000, zone="UTC", scheme="light"):
        self._browser = browser
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)
        self._session = attached["sessionId"]
        for domain in "Page", "Runtime", "Network", "Log":
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.call("Emulation.setTimezoneOverride", timezoneId=zone)
        self.resize(width, height)
        self.prefer(scheme)

    def call(self, method, **params):
        return self._browser.call(method, self._session, **params)

    def close(self):
        self._browser.call("Target.closeTarget", targetId=self._target)

    def _events(self, *methods):
        self.evaluate("0")  # collects what was sent meanwhile
        return [
            event["params"]
            for event in self._browser.events
            if event.get("sessionId") == self._session and event["method"] in methods
        ]

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._events("Network.requestWillBeSent")]

    @property
    def errors(self):
        return self._events("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def prefer(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])

    def visit(self, url):
        result = self.call("Page.navigate", url=url)
        assert "errorText" not in result, result
        loaded = "location.href != 'about:blank' && document.readyState == 'complete'"
        wait_for(lambda: self.evaluate(loaded), "the page", timeout=60)
        self.settle()

    def evaluate(self, script):
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, (script, reply)
        return reply["result"].get("value")

    def settle(self):
        """Returns once the next frame is drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def each(self, selector, expression):
        """The value of `expression` for each element `e` that matches and is displayed."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".filter(e => e.checkVisibility()).map(e => {expression})"
        )

    def texts(self, selector):
        return self.each(selector, "e.innerText")

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def _box(self, selector, containing=""):
        box = self.evaluate(
            f"""{{
            const e = [...document.querySelectorAll({json.dumps(selector)})]
                .find(e => e.textContent.includes({json.dumps(containing)}));
            e?.scrollIntoView({{block: "nearest"}});
            e?.getBoundingClientRect().toJSON()
            }}"""
        )
        assert box, f"no {selector} with {containing!r}"
        return box

    def _mouse(self, kind, box, across):
        place = {"x": box["x"] + box["width"] * across, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def click(self, selector, containing=""):
        box = self._box(selector, containing)
        self._mouse("mousePressed", box, 0.5)
        self._mouse("mouseReleased", box, 0.5)
        self.settle()

    def drag(self, selector, start, end):
        """Across an element, between two fractions of its width."""
        box = self._box(selector)
        self._mouse("mousePressed", box, start)
        self._mouse("mouseMoved", box, end)
        self._mouse("mouseReleased", box, end)
        self.settle()

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        return self

    def press(self, *keys, shift=False):
        for key in keys:
            event = {
                "key": key,
                "windowsVirtualKeyCode": KEY_CODES.get(key, 0),
                "modifiers": SHIFT * shift,
            }
            text = "\r" if key == "Enter" else "" if key in KEY_CODES else key
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)
        self.settle()

    def enter(self, selector, text):
        """Replaces what a field holds, and presses Enter."""
        self.evaluate(f"document.querySelector({json.dumps(selector)}).select()")
        self.call("Input.insertText", text=text)
        self.press("Enter")

    def choose(self, selector, containing):
        """Moves down a menu to the first option with this text."""
        options = self.each(selector, "[...e.options].map(option => option.text)")[0]
        steps = next(index for index, text in enumerate(options) if containing in text)
        self.focus(selector).press("Home", *["ArrowDown"] * steps)

    def screenshot(self, path):
        self.settle()
        pathlib.Path(path).write_bytes(
            base64.b64decode(self.call("Page.captureScreenshot")["data"])
        )
