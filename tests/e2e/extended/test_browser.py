"""Tests the HTML report in Chromium."""

import os
from typing import Any

import pytest

from cell_parts import run_cell, sends_only
from harness import Box, need_tools, wait_for
from hostile_markup import HOSTILE, PNG, leave_hostile_things

FLAGS = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-proxy-server"]
FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]


@pytest.fixture(scope="module")
def browser():
    need_tools("chromium", "chromedriver")
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield driver


def show(browser, box, width=1100):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    (box.home / "report.html").write_bytes(box.out("report", "c"))
    browser.get((box.home / "report.html").as_uri())
    assert browser.get_log("browser") == []  # which is where a refused script or load would show
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    return lambda selector: browser.find_elements("css selector", selector)


@pytest.mark.parametrize("width", [1100, 360])
def test_three_runs_with_hostile_names(solo, browser, width):
    leave_hostile_things(solo)
    solo.sh("touch " + "w" * 250)
    find = show(browser, solo, width)
    assert len(find("details[open]")) == 3 and not find("script")
    [image] = find("img")
    browser.execute_script("arguments[0].scrollIntoView(); return arguments[0].decode()", image)
    assert image.get_property("naturalWidth") == 1
    assert [log.text for log in find("pre.log")] == [f"</pre>{HOSTILE}"] * 2


def test_the_page_would_not_run_a_script_that_got_in(solo, browser):
    solo.sh("true")
    page = solo.out("report", "c") + b"<script>document.title = 'ran'</script>"
    (solo.home / "report.html").write_bytes(page)
    browser.get((solo.home / "report.html").as_uri())
    assert browser.title == "c: Outseal report"
    assert "Content Security Policy" in browser.get_log("browser")[0]["message"]


def test_three_hundred_runs(solo, browser):
    for n in range(300):
        if n % 50 == 10:
            solo.sh("true", channel="side")
        flags = ["-i", "side=@side"] * (n % 50 == 10)
        solo.sh(f"echo step {n}; test {n} != 123", *flags, code=int(n == 123))
    find = show(browser, solo)
    assert (len(find("details")), len(find(".map a")), len(find("details[open]"))) == (306, 306, 1)
    off_centre = """return [...document.querySelectorAll("li")].filter(row => {
        const place = selector => row.querySelector(selector).getBoundingClientRect()
        const dot = place("circle"), line = place("summary")
        return Math.abs(dot.top + dot.bottom - line.top - line.bottom) > 2 || dot.right > line.left
    }).length"""
    assert browser.execute_script(off_centre) == 0

    [failed] = find(".map .failed")
    failed.click()
    log = find("details[open] pre.log")[-1]
    assert log.text == "step 123"
    assert 0 < browser.execute_script("return arguments[0].getBoundingClientRect().top", log) < 800


def test_a_served_report_shows_and_a_served_file_never_runs(solo, server, browser):
    leave_hostile_things(solo)
    solo.sh("echo '<script>document.title = \"ran\"</script>' >page.html")
    url = server.url.replace("127.0.0.1", "localhost") + "/v1/runs/c"
    browser.execute_cdp_cmd("Network.enable", {})
    headers = {"Authorization": f"Bearer {server.token}"}
    browser.execute_cdp_cmd("Network.setExtraHTTPHeaders", {"headers": headers})
    saving = {"behavior": "allow", "downloadPath": str(solo.home)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    browser.get(f"{url}/report")
    assert len(browser.find_elements("css selector", "details[open]")) == 3
    browser.get(f"{url}/files/page.html")
    wait_for((solo.home / "page.html").exists)
    assert browser.title != "ran" and browser.current_url == f"{url}/report"


@pytest.mark.parametrize("width", [1100, 360])
def test_diffs_labels_merges_and_attempts_fit_the_window(solo, browser, width):
    labels = [f"--label={key * 64}={'w' * 256}" for key in "abc"]
    solo.sh("touch base")
    solo.call("fork", "c", "side")
    solo.sh('echo "$V" >f; printf %0900d 0 >wide', "-e", f"V={HOSTILE}", *labels, channel="side")
    solo.call("merge", "side", "c")
    solo.sh("echo regretted >f", *labels)
    solo.call("reset", "c", "c~1")
    find = show(browser, solo, width)
    assert find(".plus")[0].text == f"+{HOSTILE}" and not find("script, img")
    find(".lead a")[0].click()
    assert find(".attempts details[open] .plus")[0].text == "+regretted"
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert all(action.size["width"] > 200 for action in find(".action"))


@pytest.mark.parametrize("width", [1100, 360])
def test_a_cell_shows_pictures_and_tables_and_runs_nothing(
    solo: Box, browser: Any, width: int
) -> None:
    drawing = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7" onload="alert(1)"/>'
    table = "name " * 100 + "\n" + "1234 " * 100
    parts = [("output image/svg+xml", drawing), ("output text/html", HOSTILE)]
    run_cell(solo, sends_only(*parts, ("output image/png", PNG), ("text", table)))
    find = show(browser, solo, width)
    for image in find("img"):
        browser.execute_script("arguments[0].scrollIntoView(); return arguments[0].decode()", image)
    assert [image.get_property("naturalWidth") for image in find("img")] == [7, 1]
    assert not find("script, .card svg") and browser.get_log("browser") == []
    [value] = find("pre.result")
    assert value.get_property("scrollWidth") > width and value.size["height"] < 80
