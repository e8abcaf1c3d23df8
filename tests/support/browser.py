"""Headless Chromium, driven over its DevTools pipe, so that no port is opened and no driver is needed.

with Browser(folder) as browser:
    page = browser.open(address)                 a tab with cookies of its own
    page.wait_for_text("#pods", "web")           until that element shows the text
    page.run("document.title")                   the value of a JavaScript expression
    page.click("#pods button"), page.press("Tab"), page.type("web"), page.resize(400), page.prefer("dark")
    page.fill("#pod-filter", "web"), page.drag((x, y), (x, y)), page.box("h1"), page.reload()
    page.requests, page.complaints               every URL asked for; exceptions and breaches of the policy
"""

import base64
import itertools
import json
import os
import socket
import subprocess

from nodeagent.lab import programs
from nodeagent.testing import wait_until
from nodeagent.testing.plugin import unavailable

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # it looks up its maker's hosts otherwise
    "--remote-debugging-pipe",
)
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "Delete": 46}
PATIENCE_SECONDS = 90


class Browser:
    def __init__(self, folder):
        program = next(filter(None, map(programs.find, NAMES)), None)
        if not program:
            unavailable("cannot find chromium; scripts/setup fetches it")
        flags = [
            *FLAGS,
            f"--user-data-dir={folder}/profile",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        self._pipe, theirs = socket.socketpair()
        self._pipe.settimeout(PATIENCE_SECONDS)
        self._log, self._unread, self._numbers, self._pages = (
            folder / "chromium.log",
            b"",
            itertools.count(1),
            {},
        )
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", program, *flags, "about:blank"]
        home = {name: str(folder) for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=theirs, stdout=log, stderr=log, env=os.environ | home
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pipe.close()  # which ends it
        try:
            self._process.wait(PATIENCE_SECONDS)
        finally:
            self._process.kill()

    def open(self, address):
        context = self.call("Target.createBrowserContext")
        target = self.call("Target.createTarget", url="about:blank", **context)
        session = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        page = self._pages[session] = Page(self, session, context)
        for domain in ("Runtime", "Log", "Network"):
            page.call(f"{domain}.enable")
        page.resize(1280)
        page.go(address)
        return page

    def call(self, method, session=None, **parameters):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": parameters}
        self._pipe.sendall(json.dumps(request | ({"sessionId": session} if session else {})).encode() + b"\0")
        while (message := self._receive()).get("id") != number:
            if "method" in message and (page := self._pages.get(message.get("sessionId"))):
                page.notice(message["method"], message["params"])
        assert "error" not in message, f"{method}: {message['error']}"
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._pipe.recv(1 << 20)
            assert more, f"Chromium has ended:\n{self._log.read_text()}"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


class Page:
    def __init__(self, browser, session, context):
        self._browser, self._session, self._context = browser, session, context
        self.requests, self.complaints = [], []

    def call(self, method, **parameters):
        return self._browser.call(method, self._session, **parameters)

    def notice(self, event, details):
        if event == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif event == "Runtime.exceptionThrown":
            self.complaints.append(str(details["exceptionDetails"]))
        elif event == "Log.entryAdded" and details["entry"]["source"] in ("security", "rendering"):
            self.complaints.append(details["entry"]["text"])

    def close(self):
        self._browser.call("Target.disposeBrowserContext", **self._context)

    def go(self, address):
        self.call("Page.navigate", url=address)

    def reload(self):
        """Returns once the old document has gone."""
        self.run("window.old = true")
        self.call("Page.reload")
        wait_until(lambda: not self.run("window.old"), "the page to be loaded anew", PATIENCE_SECONDS)

    def run(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer["result"].get("description")
        return answer["result"].get("value")

    def each(self, selector, expression="it.innerText"):
        """The expression's value for every element that matches, which it knows as `it`."""
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => {expression})")

    def text(self, selector):
        return "\n".join(self.each(selector))

    def wait_for_text(self, selector, wanted):
        def what():
            return f"{wanted!r} in {selector}, which shows {self.text(selector)!r}; {self.complaints}"

        wait_until(lambda: wanted in self.text(selector), what, PATIENCE_SECONDS)

    def click(self, selector, text=""):
        """With the mouse, on the first match that holds the text. Again if that moves away meanwhile."""
        aim = f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const it = all.find((each) => each.textContent.includes({json.dumps(text)}));
            it.scrollIntoView({{block: "center"}});
            window.missed = true;
            window.guard ??= (click) => {{
                window.missed = !window.aimedAt.contains(click.target);
                if (window.missed) click.preventDefault(), click.stopPropagation();
            }};
            window.aimedAt = it;
            addEventListener("click", window.guard, {{capture: true, once: true}});
            const box = it.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2];
        }}"""

        def hits():
            place = self.run(aim)
            self._mouse(1, mousePressed=place, mouseReleased=place)
            return not self.run("window.missed")

        wait_until(hits, f"a click to reach {selector} {text}", PATIENCE_SECONDS)

    def box(self, selector):
        """Of the first match, once it is in view: left, top, right, bottom and so on."""
        first = f"document.querySelector({json.dumps(selector)})"
        return self.run(
            f"{first}.scrollIntoView({{block: 'center'}}), {first}.getBoundingClientRect().toJSON()"
        )

    def drag(self, start, end, clicks=1):
        self._mouse(clicks, mousePressed=start, mouseMoved=end, mouseReleased=end)

    def _mouse(self, clicks, **places):
        for kind, (x, y) in places.items():
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=clicks)

    def fill(self, selector, text):
        """Types over what the field holds."""
        self.each(selector, "(it.focus(), it.select())")
        if text:
            self.type(text)
        else:
            self.press("Delete")

    def press(self, key):
        names = {"key": key, "code": key, "windowsVirtualKeyCode": KEY_CODES[key]}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" if key == "Enter" else "", **names)
        self.call("Input.dispatchKeyEvent", type="keyUp", **names)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def resize(self, width, height=900):
        size = {"width": width, "height": height}
        self.call("Emulation.setDeviceMetricsOverride", deviceScaleFactor=1, mobile=False, **size)

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def set_visible(self, visible):
        window = self.call("Browser.getWindowForTarget")["windowId"]
        state = {"windowState": "normal" if visible else "minimized"}
        self._browser.call("Browser.setWindowBounds", windowId=window, bounds=state)
        wait_until(lambda: self.run("document.hidden") != visible, "the page's visibility to change")

    def screenshot(self):
        """PNG bytes."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
