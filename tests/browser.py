"""Headless Chromium for the tests of pages."""

import os
import shutil

import pytest
from selenium import webdriver

needs_chromium = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("chromedriver")), reason="needs Chromium"
)

_CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def open_browser():
    """Start Chromium and return its WebDriver, which is a context manager."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in _CHROMIUM_FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium's sandbox does not start as root
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def set_width(browser, width, height=800):
    """Set the size of the viewport, in CSS pixels."""
    metrics = dict(width=width, height=height, deviceScaleFactor=1, mobile=False)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
