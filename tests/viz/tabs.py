"""One tab of headless Chromium or Firefox, driven as a person would, with no network.

Playwright needs a Firefox of its own, so the usual one is driven by WebDriver BiDi.
"""

import base64
import io
import json
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from websockets.sync.client import connect

from benchmarks.browser import CHROMIUM, chromium, opened

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
KEYS = {"Tab": "\ue004", "Shift": "\ue008", "Alt": "\ue00a", "Escape": "\ue00c", "Space": " "}
KEYS |= {"ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
KEYS |= {"End": "\ue010", "Enter": "\ue006"}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Tab:
    """What the tests do, from `run`, `press`, `drag`, `scroll`, and `capture`."""

    def settle(self):
        self.run("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def wait_for(self, condition):
        wait_until(lambda: self.run(f"Boolean({condition})"))
        self.settle()

    def each(self, selector, value):
        """Returns `value`, an expression in `x`, for each element."""
        self.settle()
        return self.run(f"[...document.querySelectorAll({selector!r})].map((x) => {value})")

    def text(self, selector):
        return "\n".join(self.each(selector, "x.textContent"))

    def boxes(self, selector):
        """Returns each element's left, top, right and bottom."""
        found = self.each(selector, "x.getBoundingClientRect()")
        return np.array([[x[side] for side in ("left", "top", "right", "bottom")] for x in found])

    def click(self, selector, number=0):
        self.run(f"document.querySelectorAll({selector!r})[{number}].scrollIntoView(false)")
        self.drag([self.boxes(selector)[number].reshape(2, 2).mean(axis=0)])

    def choose(self, selector, value, field="value"):
        for kind in ("input", "change"):
            event = f"new Event({kind!r}, {{bubbles: true}})"
            self.each(selector, f"Object.assign(x, {{{field}: {value!r}}}).dispatchEvent({event})")

    def choose_episode(self, number):
        self.choose("#episode", number, "selectedIndex")
        self.wait_for(f"document.body.dataset.episode == {number}")

    def look(self, selector):
        """Returns the pixels of the screen where an element is."""
        left, top, right, bottom = self.boxes(selector)[0].round().astype(int)
        pixels = np.asarray(Image.open(io.BytesIO(self.capture())).convert("RGB"))
        return pixels[top:bottom, left:right]


class ChromiumTab(Tab):
    def __init__(self, browser, path, size):
        self.page, self.faults = opened(browser, path, size)
        self.capture, self.reload, self.close = (
            self.page.screenshot,
            self.page.reload,
            self.page.close,
        )

    def run(self, script):
        return json.loads(
            self.page.evaluate(f"async () => JSON.stringify(await ({script}) ?? null)")
        )

    def press(self, *keys):
        self.page.keyboard.press("+".join(keys))

    def scroll(self, point, amount):
        self.page.mouse.move(*point)
        self.page.mouse.wheel(0, amount)

    def drag(self, points, touch=False):
        if touch:
            session = self.page.context.new_cdp_session(self.page)
            kinds = ["touchStart"] + ["touchMove"] * (len(points) - 1)
            events = [
                (kind, [{"x": x, "y": y}]) for kind, (x, y) in zip(kinds, points, strict=True)
            ]
            for kind, fingers in [*events, ("touchEnd", [])]:
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            return
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point)
        self.page.mouse.up()


class FirefoxTab(Tab):
    def __init__(self, socket, path, size):
        self.socket, self.faults = socket, []
        self.context = call(socket, "browsingContext.create", type="tab")["context"]
        self.call("browsingContext.setViewport", viewport={"width": size[0], "height": size[1]})
        self.call("browsingContext.navigate", url=path.as_uri(), wait="complete")

    def call(self, method, **params):
        return call(self.socket, method, self.faults, context=self.context, **params)

    def run(self, script):
        expression = f"(async () => JSON.stringify(await ({script}) ?? null))()"
        target = {"target": {"context": self.context}, "awaitPromise": True}
        found = self.call("script.evaluate", expression=expression, **target)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def act(self, kind, actions, **more):
        source = {"type": kind, "id": f"{kind}{more}", "actions": actions} | more
        self.call("input.performActions", actions=[source])

    def press(self, *keys):
        order = [("keyDown", x) for x in keys] + [("keyUp", x) for x in reversed(keys)]
        self.act("key", [{"type": kind, "value": KEYS.get(key, key)} for kind, key in order])

    def scroll(self, point, amount):
        x, y = map(round, point)
        self.act(
            "wheel", [{"type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": round(amount)}]
        )

    def drag(self, points, touch=False):
        first, *rest = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        kind = {"pointerType": "touch" if touch else "mouse"}
        self.act("pointer", [first, down, *rest, up], parameters=kind)

    def capture(self):
        return base64.b64decode(self.call("browsingContext.captureScreenshot")["data"])

    def reload(self):
        self.call("browsingContext.reload", wait="complete")

    def close(self):
        self.call("browsingContext.close")


def call(socket, method, faults=None, **params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
    while (reply := json.loads(socket.recv(60)))["type"] == "event":
        faults.append(reply["params"]["text"])
    assert reply["type"] == "success", reply
    return reply["result"]


@contextmanager
def firefox():
    with tempfile.TemporaryDirectory() as profile:
        # It would call its maker's servers. With no names, it finds none.
        Path(profile, "user.js").write_text('user_pref("network.dns.disabled", true);\n')
        command = [FIREFOX, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        quiet, notice = subprocess.DEVNULL, Path(profile, "WebDriverBiDiServer.json")
        with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
            try:
                wait_until(lambda: notice.exists() and notice.stat().st_size)
                address = "ws://{ws_host}:{ws_port}".format(**json.loads(notice.read_text()))
                with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                    call(socket, "session.new", capabilities={})
                    call(socket, "session.subscribe", events=["log.entryAdded"])
                    yield socket
            finally:
                process.terminate()


BROWSERS = {
    "chromium": (CHROMIUM, chromium, ChromiumTab),
    "firefox": (FIREFOX, firefox, FirefoxTab),
}
