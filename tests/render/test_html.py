"""The HTML report, as headless Chromium lays it out."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from cutlt_ncu import analyze
from tests.conftest import require
from tests.render.test_markdown import build_launch_with_text
from tests.synthetic import METRICS_BY_CAUSE, analyze_launches, build_launch, render_analysis

# The page allows no script, so a parent page frames it at an exact width and measures it.
PROBE = """<iframe src="report.html" width="%d" height="800" style="border:0" onload="
const page = this.contentDocument, style = (e) => this.contentWindow.getComputedStyle(e);
document.body.textContent = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  heading: page.querySelector('h1').textContent,
  charts: [...page.querySelectorAll('svg')].map((e) => e.getBoundingClientRect().width),
  rows: page.querySelectorAll('tr').length,
  external: page.querySelectorAll('script, img, link, [onerror]').length,
  ink: style(page.body).color,
  label: style(page.querySelector('svg text')).fill,
})"></iframe>"""


@pytest.fixture
def view(tmp_path):
    browser = require(
        next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), None), "needs Chromium"
    )

    def measure(result, width=1200, dark=False):
        (tmp_path / "report.html").write_text(render_analysis(result, "html"), encoding="utf-8")
        (tmp_path / "probe.html").write_text(PROBE % width, encoding="utf-8")
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        flags += "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
        command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'browser'}"]
        command += [f"--blink-settings=preferredColorScheme={0 if dark else 1}"]
        command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        process = subprocess.run(
            [*command, (tmp_path / "probe.html").as_uri()],
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        return json.loads(unescape(re.search(r"<body>(.*)</body>", process.stdout, re.DOTALL)[1]))

    return measure


def test_one_kernel_in_light_and_dark(view, samples):
    result = analyze(samples["sobelDouble"])
    light, dark = view(result), view(result, width=360, dark=True)
    assert "double-precision" in light["heading"]
    assert light["ink"] != dark["ink"]
    for page in (light, dark):
        assert (page["overflow"], page["label"], len(page["charts"])) == (0, page["ink"], 3)
        assert min(page["charts"]) > 280


def test_hundred_kernels_on_a_narrow_screen(view):
    page = view(
        analyze_launches(
            *(build_launch(f"k{index}", index, **METRICS_BY_CAUSE["fp64"]) for index in range(100))
        ),
        width=360,
    )
    assert (page["rows"], page["overflow"]) == (101, 0)


def test_external_text_stays_text(view):
    text = "</code></title><script>alert(1)</script>`<img src=x onerror=alert(1)>"
    page = view(analyze_launches(build_launch_with_text(text), build_launch_with_text(text, 1)), width=360)
    assert "<script>" in page["heading"]
    assert (page["external"], page["overflow"]) == (0, 0)


def test_page_needs_no_network():
    assert not re.search(r"https?:|src=|@import", render_analysis(analyze_launches(build_launch()), "html"))


def test_tensor_core_kernel_gets_the_tensor_roof():
    assert "tensor roof" in render_analysis(
        analyze_launches(build_launch(tensor=60, opcodes={"HMMA.16816": 1e6})), "html"
    )
