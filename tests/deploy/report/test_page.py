import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from edgeinfer.checking.accuracy_loss import AccuracyLoss
from edgeinfer.checking.parity.compare import compare
from edgeinfer.checking.parity.result import LayerParity, ParityResult
from edgeinfer.deploy.benchmark.result import Flag, Telemetry
from edgeinfer.deploy.report import DeviceReport, Report, write_report
from edgeinfer.deploy.report.charts import Axis, error_chart, time_chart
from edgeinfer.deploy.report.page import render_page
from tests.support.reports import timed

HOSTILE = "</title></td><script>alert(1)</script><img src=x>\"'{{ 7 * 7 }}" + "long" * 30

# The report forbids scripts, so a page around it measures it.
PROBE = """<!DOCTYPE html><body><script>
const found = {};
function measure(frame) {
  const page = frame.contentDocument, all = (css) => [...page.querySelectorAll(css)];
  found[frame.width] = {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    verdict: all("h1")[0].textContent,
    verdictTop: all("h1")[0].getBoundingClientRect().top,
    header: all("header")[0].textContent,
    devices: all("#devices a").map((each) => each.textContent),
    charts: all("figure h3").map((each) => each.textContent),
    smallestPlot: Math.min(...all("svg").map((each) => each.getBoundingClientRect().width)),
    foreign: all("script, img, link, iframe").length,
  };
  document.title = JSON.stringify(found);
}
</script>
<iframe width="360" src="report.html" onload="measure(this)"></iframe>
<iframe width="1280" src="report.html" onload="measure(this)"></iframe>
"""


def parity(*errors):
    tensors = [compare(HOSTILE, np.array([1 + error]), np.array([1.0])) for error in errors]
    layers = [
        LayerParity(index=index, name=HOSTILE, operator="Conv", tensors=[tensor])
        for index, tensor in enumerate(tensors)
    ]
    return ParityResult(
        passed=all(tensor.passed for tensor in tensors),
        max_abs_error=tensors[-1].max_abs_error,
        tolerance=1e-4,
        reference="a reference",
        inputs="seeded",
        outputs=tensors[-1:],
        layers=layers,
    )


def fleet():
    random = np.random.default_rng(0)
    during = [
        {"seconds": s, "temperature_c": 85 - 35 / (1 + s / 20), "clock_mhz": 1500 - 500 * (s > 60)}
        for s in range(1, 120)
    ]
    hot = timed(
        {n: list(random.gamma(90, 4 / n, 300)) for n in (1, 2, 4)},
        name="hot",
        soak_seconds=120,
        energy_mj=800,
        flags=[Flag(kind="throttled", text="Throttled: soft temperature limit.")],
        telemetry=Telemetry(before={"board": HOSTILE}, during=during, after={"seconds": 121}),
    )
    hot.parity = parity(1e-7, 1e-6)
    noise = {"name": HOSTILE, "operator": "Conv", "precision": "int8", "keep_float": [HOSTILE]}
    hot.price = AccuracyLoss(
        precision="int8",
        float_model=HOSTILE,
        data=HOSTILE,
        samples=9,
        outputs=[{"name": HOSTILE, "snr_db": 20, "worst_sample_snr_db": -150}],
        layers=[{**noise, "index": n, "snr_db": 20, "own_snr_db": 30 + 120 * n} for n in (0, 1)],
        accuracy={"samples": 9, "device": 0.5, "float_model": None},
        classes=[{"index": 0, "label": HOSTILE, "samples": 9, "device": 0.5, "float_model": None}],
        notes=[HOSTILE],
    )
    wrong = DeviceReport(name=HOSTILE, model="net", parity=parity(1e-7, np.nan, 0.5))
    dead = DeviceReport(name="dead", model="net", error="No answer.\n" + HOSTILE)
    return Report(devices=[hot, wrong, dead])


def test_in_a_browser_narrow_and_wide(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    write_report(fleet(), tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    command = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
    command += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--disable-background-networking", "--allow-file-access-from-files"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", tmp_path / "probe.html"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.S)[1]))
    assert set(found) == {"360", "1280"}
    for page in found.values():
        assert (page["overflow"], page["foreign"]) == (0, 0)
        assert page["verdict"] == "2 of 3 failed" and page["verdictTop"] < 100
        assert "Throttled" in page["header"] and "No answer" in page["header"]
        assert page["devices"] == ["hot", HOSTILE, "dead"]
        assert page["smallestPlot"] > 180
        assert set(page["charts"]) == {
            *("Latency distribution", "Thread scaling", "Time by layer", "Error by layer"),
            *("Arena over time", "Latency during the soak", "Temperature", "Clock"),
            "Noise by layer",
        }


def test_the_page_needs_nothing_else_and_keeps_names_as_text():
    page = render_page(fleet())
    assert not re.search(r"<script|<img|https?:|url\(|@import", page)
    assert "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("flags", "checked", "headline"),
    [
        ([], True, "Passed"),
        ([], False, "Parity not checked"),
        ([Flag(kind="emulated", text="")], True, "Passed; do not rely on the times"),
    ],
)
def test_the_verdict(flags, checked, headline):
    entry = timed({1: [5, 5]}, flags=flags)
    entry.parity = parity(0.0) if checked else None
    assert f"<h1>{headline}</h1>" in render_page(Report(devices=[entry]))


def test_bars_are_to_scale():
    chart = time_chart(timed({1: [20]}).benchmark)
    assert [bar.height for bar in chart.bars] == [80, 20]
    assert [height for _, height in chart.lines[0].points] == [100, 100, 10, 10]
    bars = error_chart(parity(1.01e-6, np.nan)).bars
    assert [(round(bar.height), bar.tone) for bar in bars] == [(40, "good"), (100, "bad")]


@pytest.mark.parametrize(("low", "high"), [(0, 0), (5, 5), (0, 7), (41.3, 41.9), (1e-4, 3e5)])
def test_an_axis_covers_its_values(low, high):
    axis = Axis.covering(low, high)
    assert -1e-9 <= axis.place(low) <= axis.place(high) <= 100 + 1e-9
    assert 2 <= len(axis.ticks()) <= 7


def test_skipped_devices_are_not_failed_ones_and_an_application_counts_once():
    entries = [
        DeviceReport(name=name, model=model, application="camera", outcome=outcome, error="why")
        for name, outcome in {"a": "failed", "b": "skipped", "c": "skipped"}.items()
        for model in ("detector", "classifier")
    ]
    page = render_page(Report(devices=entries))
    assert "<h1>1 of 3 failed, 2 skipped</h1>" in page
    assert (page.count('<li class="bad">'), page.count('class="tag bad"')) == (1, 2)
    assert "<h1>Skipped</h1>" in render_page(Report(devices=entries[2:4]))
