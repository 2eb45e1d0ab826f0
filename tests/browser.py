"""The dashboard on a loopback port of its own, and Chromium to use it as a person would."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import psutil
from playwright.sync_api import TimeoutError as Timeout
from playwright.sync_api import expect, sync_playwright

from cts_core.storage import APP_ROOT

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LAPTOP = {"width": 1280, "height": 720}
PATIENCE = 300_000
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # A stray request is recorded, and goes nowhere.
]
_WITH_OTHER_PUBLISHER = """
import functools, runpy
from cts_core.io import download
download.ADDRESS = {!r}
download.download_physionet2012 = functools.partial(download.download_physionet2012, address=download.ADDRESS)
runpy.run_module("streamlit", run_name="__main__")
"""


@contextmanager
def serving(home, physionet=None):
    """Yield the address of a dashboard on this workspace. It is started from elsewhere, as an installed one is.

    It takes `physionet` for the address of the open cohort.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home.mkdir(parents=True, exist_ok=True)
    options = ["--server.port", str(port), "--server.headless", "true"]
    program = ["-c", _WITH_OTHER_PUBLISHER.format(physionet)] if physionet else ["-m", "streamlit"]
    with (home / "server.log").open("a") as log:
        server = subprocess.Popen(
            [sys.executable, *program, "run", APP_ROOT / "app.py", *options],
            cwd=home,
            env=os.environ | {"CTS_HOME": str(home), "no_proxy": "127.0.0.1"},
            stdout=log,
            stderr=log,
        )
    try:
        while not _answers(port):
            assert server.poll() is None, (home / "server.log").read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for job in psutil.Process(server.pid).children(recursive=True):
                job.kill()
        server.kill()
        server.wait()


def _answers(port):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/_stcore/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)


class Visitor:
    """Each action waits until the page has finished answering it."""

    def __init__(self, browser, address, theme="light"):
        self.address, self.clicks, self.requests = address, 0, []
        self.page = browser.new_page(viewport=LAPTOP, color_scheme=theme)
        self.page.set_default_timeout(PATIENCE / 2)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.main = self.page.get_by_test_id("stMain")

    def open(self, title=""):
        self.page.goto(f"{self.address}/{title}")
        self.main.get_by_role("heading", level=1).wait_for()
        self.settle()

    def settle(self):
        self.page.wait_for_timeout(250)
        self.page.wait_for_selector('[data-test-script-state="notRunning"]', timeout=PATIENCE)

    def turn_to(self, title):
        self._click(self.page.get_by_test_id("stSidebar").get_by_role("link", name=title))
        expect(self.page).to_have_title(f"{title} · CTS", timeout=PATIENCE)
        self.settle()

    def holds(self, text, **values):
        """The text, and the fields' values, are on the page now, after a reload, and after Back and Forward."""
        address = self.page.url
        self._shows(text, values)
        self.page.reload()
        self._shows(text, values)
        self.page.go_back()
        self.settle()
        self.check()
        assert self.page.url != address
        self.page.go_forward()
        self._shows(text, values)
        assert self.page.url == address

    def _shows(self, text, values):
        self.sees(text)
        self.settle()
        for label, value in values.items():
            field = self.main.get_by_label(label).and_(self.main.locator("input, textarea")).first
            expect(field).to_have_value(value, timeout=PATIENCE / 10)
        self.check()

    def follow(self, name):
        self._click(self.main.get_by_role("link", name=name).first)

    def press(self, name):
        self._click(self.page.get_by_role("button", name=name).and_(self.page.locator(":enabled")).first)

    def tick(self, text):
        """A checkbox, toggle or radio option."""
        self._click(self.main.locator("label").filter(has_text=text).first)

    def choose(self, name):
        """One of a row of buttons, such as the metrics."""
        self._click(self.page.get_by_test_id("stButtonGroup").get_by_text(name, exact=True).first)

    def tab(self, name):
        self._click(self.page.get_by_role("tab", name=name))

    def pick(self, label, *options):
        """In a select box, or in addition in a multiple one."""
        for option in options:
            box = self.main.get_by_role("combobox", name=re.compile(rf"(^|\. ){re.escape(label)}$")).first
            for patience in (3000, 10_000, None):  # The list closes if the page moves, as it does when results arrive.
                box.click()
                box.fill(option)
                with suppress(*[Timeout] if patience else []):
                    self._click(self.page.get_by_role("option", name=option, exact=True).first, patience)
                    break
            box.blur()

    def type(self, label, text):
        field = self.page.locator(f'input[aria-label="{label}"]')
        field.fill(str(text))
        field.press("Enter")
        self.settle()

    def fill(self, label, text):
        """Type without pressing Enter, so that the next click has to take the text along."""
        self.page.locator(f':is(input, textarea)[aria-label="{label}"]').fill(str(text))

    def slide(self, label, position):
        """Click the slider's track, at a position from 0 to 1."""
        slider = self.main.get_by_test_id("stSlider").filter(has_text=label)
        slider.scroll_into_view_if_needed()
        track, handle = slider.bounding_box(), slider.get_by_test_id("stSliderThumbValue").first.bounding_box()
        self.page.mouse.click(track["x"] + 8 + position * (track["width"] - 16), handle["y"] + handle["height"] + 6)
        self.settle()

    def unfold(self, title):
        self._click(self.main.locator("summary").filter(has_text=title))

    def upload(self, label, path):
        uploader = self.main.get_by_test_id("stFileUploader").filter(has_text=label)
        with self.page.expect_response(lambda response: "upload_file" in response.url, timeout=PATIENCE):
            uploader.locator("input[type=file]").set_input_files(path)
        self.settle()

    def download(self, name, path):
        with self.page.expect_download(timeout=PATIENCE) as started:
            self._click(self.page.get_by_role("button", name=name).first)
        started.value.save_as(path)
        return path

    def sees(self, text):
        expect(self.main.get_by_text(text).first).to_be_visible(timeout=PATIENCE)

    def wait_for_training(self):
        self.main.get_by_role("button", name="Manage").wait_for()
        self.settle()
        expect(self.main.get_by_role("button", name="Cancel")).to_have_count(0, timeout=3 * PATIENCE)
        self.settle()

    def add_cohort(self, stays, measurements=None):
        """From the Cohorts page, accepting the guessed roles."""
        if not self.main.get_by_text("is a table of stays").count():
            self.tick("Add another cohort")
        self.upload("The stays", stays)
        self.sees("Confirm the columns")
        if measurements:
            self.upload("Measurements over time", measurements)
            self.sees("Stay id in this file")
        self.press("Confirm the columns")
        self.sees("Next: ")

    def start_training(self):
        self.tick("I confirm")
        self.press("Start training")
        expect(self.page).not_to_have_title("Train · CTS", timeout=PATIENCE)

    def verdict(self):
        return self.main.locator(".st-key-verdict").get_by_role("heading", level=2).inner_text()

    def check(self):
        """No error is on the page, and nothing was fetched from anywhere else."""
        errors = self.page.get_by_test_id(re.compile("stException$|stAlertContentError")).all_inner_texts()
        strays = [url for url in self.requests if not url.startswith((self.address, "blob:", "data:"))]
        assert not errors + strays, errors + strays

    def _click(self, element, timeout=None):
        element.click(timeout=timeout)
        self.clicks += 1
        self.settle()
