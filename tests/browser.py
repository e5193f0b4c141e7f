"""Chromium, driven as a reader would drive it, through its DevTools protocol on a pair of pipes."""

import itertools
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
]
PATIENCE = 120  # seconds for one answer
TABLES_ARE_READY = """(async () => {
  const waiting = () => [...document.querySelectorAll('[data-rows]')].some(box => !box.listing);
  while (waiting()) await new Promise(done => setTimeout(done, 5));
})()"""


class Browser:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.numbers = itertools.count()
        self.unread = b""
        self.events = []
        flags = [*FLAGS, f"--user-data-dir={self.folder / 'profile'}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        # Chromium takes its orders from descriptor 3, and answers on descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.session = {}
        self.send("Browser.setDownloadBehavior", behavior="allowAndName", downloadPath=str(folder), eventsEnabled=True)
        tab = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **tab)
        self.send("Page.enable")
        self.send("Page.setLifecycleEventsEnabled", enabled=True)

    def close(self):
        self.process.stdin.close()
        self.process.wait(PATIENCE)
        self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium does not answer."
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has stopped."
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def send(self, method, **parameters):
        order = {"id": next(self.numbers), "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(order).encode() + b"\0")
        while (message := self.receive()).get("id") != order["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def wait_for(self, method, **wanted):
        while True:
            event = self.events.pop(0) if self.events else self.receive()
            if event.get("method") == method and wanted.items() <= event["params"].items():
                return event["params"]

    def evaluate(self, script):
        answer = self.send("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, page, width=1280):
        """Show a page, which is a path or its HTML."""
        if isinstance(page, str):
            path = self.folder / f"page{next(self.numbers)}.html"
            path.write_text(page, encoding="utf-8")
            page = path
        self.resize(width)
        self.events.clear()
        self.wait_until_ready(self.send("Page.navigate", url=page.as_uri())["loaderId"])

    def back(self):
        # A script cannot be asked to go back, because its page may be gone before it answers.
        history = self.send("Page.getNavigationHistory")
        self.events.clear()
        self.send("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])
        self.wait_until_ready(self.wait_for("Page.frameNavigated")["frame"]["loaderId"])

    def wait_until_ready(self, loader):
        """Wait for the page that this loader loads. An event of the page before it may still be on its way."""
        self.wait_for("Page.lifecycleEvent", name="load", loaderId=loader)
        self.evaluate(TABLES_ARE_READY)

    def resize(self, width, media="screen"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", media=media)

    def within(self, title, script):
        """Run a script in which `section` is the section of this title."""
        heading = f"[...document.querySelectorAll('h2')].find(one => one.textContent == {json.dumps(title)})"
        return self.evaluate(f"(section => {script})({heading}.parentElement)")

    def type(self, title, text, column=None):
        """Fill in a table's search box, or the first box of a column's filter."""
        box = "section.querySelector('[type=search]')"
        if column:
            labels = "[...section.querySelectorAll('.filters label')]"
            box = f"{labels}.find(label => label.firstChild.data == {json.dumps(column)}).control"
        self.within(title, f"Object.assign({box}, {{value: {json.dumps(text)}}}).dispatchEvent(new Event('input'))")

    def click(self, title, selector):
        self.within(title, f"section.querySelector({json.dumps(selector)}).click()")

    def rows(self, title):
        return self.within(
            title, "[...section.querySelectorAll('tbody tr')].map(row => [...row.cells].map(cell => cell.textContent))"
        )

    def download(self, title, selector=".listing a"):
        """Click on a link, and return the path of the file that it saves."""
        link = f"section.querySelector({json.dumps(selector)})"
        self.events.clear()
        self.within(title, f"(window.link = {link}, null)")
        self.send("Runtime.evaluate", expression="link.click()", userGesture=True)
        return self.folder / self.wait_for("Browser.downloadProgress", state="completed")["guid"]
