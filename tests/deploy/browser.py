"""Headless Chromium, and functions that read the text and charts of a page."""

import base64
import os
from contextlib import contextmanager
from xml.etree import ElementTree

from selenium import webdriver

OFFLINE_FLAGS = (
    "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@contextmanager
def open_chromium(program):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = ["headless", "window-size=1280,1000", "no-proxy-server", *OFFLINE_FLAGS.split()]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def get_texts(browser, selector):
    """Return the text of each matching element, in one script call so that a page refresh cannot interleave."""
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)


def get_chart_labels(browser):
    """Return each chart's labels by alt text. Assert that the page is styled, self-contained and logs no error."""
    images = browser.execute_script("return [...document.images].map(i => [i.alt, i.naturalWidth, i.src])")
    assert all(width for _, width, _ in images)
    assert browser.execute_script("return getComputedStyle(document.querySelector('header')).display") == "flex"
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []
    return {alt: extract_svg_labels(source) for alt, _, source in images}


def extract_svg_labels(source):
    svg = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
    return [text.text for text in svg.findall(".//{*}text")]
