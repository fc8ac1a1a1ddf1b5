import json

import pytest

from edgeinfer.core.errors import UsageError
from edgeinfer.deploy.report import (
    Report,
    compare_with_baseline,
    default_directory,
    read_report,
    write_report,
)
from tests.support.reports import timed


@pytest.mark.parametrize(
    ("before", "now", "regressed"),
    [
        ({1: [100] * 9}, {1: [104] * 9}, False),
        ({1: [100] * 9}, {1: [106] * 9}, True),
        ({1: [100] * 9}, {1: [50] * 9}, False),
        ({1: [90, 100, 110] * 3}, {1: [110] * 9}, False),
        ({1: [90, 100, 110] * 3}, {1: [130] * 9}, True),
        ({1: [100] * 9, 4: [30] * 9}, {1: [120] * 9, 4: [30] * 9}, True),
        ({1: [100] * 9, 4: [30] * 9}, {1: [100] * 9}, False),
    ],
)
def test_only_a_slowdown_beyond_the_noise_fails(before, now, regressed):
    entry = timed(now)
    entry.baseline = compare_with_baseline(entry, Report(devices=[timed(before)]))
    assert entry.baseline.regressed == regressed
    assert Report(devices=[entry]).passed != regressed


@pytest.mark.parametrize(
    ("earlier", "message"),
    [
        (timed({1: [1]}, name="other"), "it has net on other"),
        (timed({2: [1]}), "--threads 2"),
        (timed({1: [1]}, emulated=True), "Emulated"),
    ],
)
def test_nothing_to_compare_is_an_error_and_not_a_pass(earlier, message):
    with pytest.raises(UsageError, match=message):
        compare_with_baseline(timed({1: [1]}), Report(devices=[earlier]))


def test_a_report_reads_back_even_after_windows_saved_it(tmp_path):
    report = Report(devices=[timed({1: [1, 2, 3]})])
    write_report(report, tmp_path)
    path = tmp_path / "report.json"
    assert json.loads(path.read_text())["devices"][0]["latency_ms"]["median"] == 2
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_report(path) == read_report(tmp_path) == report


@pytest.mark.parametrize(
    ("text", "message"),
    [("<html>", "not an edgeinfer report"), ('{"format_version": 2}', "Upgrade")],
)
def test_another_file_is_explained(tmp_path, text, message):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_report(tmp_path / "report.json")


def test_default_folders_stay_under_reports_and_are_never_reused(tmp_path):
    first = default_directory(tmp_path, "../pi")
    first.mkdir(parents=True)
    assert first.resolve().parent.parent == tmp_path / "reports"
    assert default_directory(tmp_path, "../pi") != first
