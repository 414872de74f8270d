"""Headless Chromium, with no connection of its own."""

import os
import shutil
from contextlib import contextmanager

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars --no-proxy-server"
)
PHONE, DESKTOP = (390, 844), (1280, 800)


def program():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, size=DESKTOP, scheme="light", media="", scale=1):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})
        self.driver.get(path.absolute().as_uri())
        return self

    def ask(self, expression, *arguments):
        prelude = "const all = (selector, root = document) => [...root.querySelectorAll(selector)];"
        return self.driver.execute_script(f"{prelude} return {expression}", *arguments)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector, root=None):
        return self.ask(
            "all(arguments[0], arguments[1] ?? document).map((it) => it.textContent.trim())", selector, root
        )

    def beyond(self, selector):
        """The text of whatever runs past the right edge of the screen."""
        past = "all(arguments[0]).filter((it) => it.getBoundingClientRect().right > innerWidth)"
        return self.ask(f"{past}.map((it) => it.textContent)", selector)

    def settle(self):
        """Waits until the page has reacted to its new layout."""
        self.ask("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def complaints(self):
        """Script errors, and whatever the page's policy refused to load or run."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


@contextmanager
def browsing(profile):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program()
    # As root, Chromium starts only without its sandbox.
    unsandboxed = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # No name resolves, so a page that needed the network would show it.
    for flag in [*_FLAGS.split(), *unsandboxed, f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With the driver's path given, Selenium neither downloads one nor sends statistics.
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield Browser(driver)
