"""Debian's Chromium, driven through selenium, with everything off that would reach beyond loopback."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from tests.support.environment import missing, require_program

_FLAGS = (
    "--headless=new",
    "--no-sandbox",  # It cannot start as root otherwise, and it opens only the test's own pages.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
)


@contextmanager
def chromium(folder):
    try:
        from selenium import webdriver
    except ImportError:
        missing("selenium")
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    options.accept_insecure_certs = True  # Each test's server has a CA of its own.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.add_experimental_option("prefs", {"credentials_enable_service": False})
    for flag in (*_FLAGS, f"--user-data-dir={folder}"):
        options.add_argument(flag)
    service = webdriver.ChromeService(require_program("chromedriver"))
    quiet = {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true", "no_proxy": "localhost,127.0.0.1"}
    with patch.dict(os.environ, quiet), webdriver.Chrome(options, service) as browser:
        yield browser


def emulate(browser, theme, width, height=800):
    features = [{"name": "prefers-color-scheme", "value": theme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
