"""The real command, run on folders laid out as the boards' documents describe them."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.deploy.benchmark.telemetry import Reading, parse_telemetry, telemetry_command

THERMAL, CPUFREQ = "sys/class/thermal/thermal_zone", "sys/devices/system/cpu/cpufreq/policy"
HWMON = "sys/class/hwmon/hwmon"

PI = {
    "proc/device-tree/model": "Raspberry Pi Compute Module 4 Rev 1.1\0",
    f"{THERMAL}0/type": "cpu-thermal\n",
    f"{THERMAL}0/temp": "81816\n",
    f"{CPUFREQ}0/scaling_cur_freq": "1500000\n",
    f"{CPUFREQ}0/cpuinfo_max_freq": "1500000\n",
    f"{CPUFREQ}0/scaling_governor": "ondemand\n",
}
VCGENCMD = """case $1 in
    measure_clock) echo 'frequency(48)=600117184' ;;
    get_throttled) echo throttled=0xd0005 ;;
esac"""
JETSON = {
    "proc/device-tree/model": "NVIDIA Jetson Orin NX Engineering Reference Developer Kit\0",
    f"{THERMAL}0/type": "CPU-therm\n",
    f"{THERMAL}0/temp": "52500\n",
    f"{THERMAL}1/type": "GPU-therm\n",
    f"{THERMAL}1/temp": "61000\n",
    f"{THERMAL}2/type": "CV0-therm\n",
    # A folder opens and cannot be read, like a zone that is powered down.
    f"{THERMAL}2/temp/x": "",
    f"{CPUFREQ}0/scaling_cur_freq": "729600\n",
    f"{CPUFREQ}4/scaling_cur_freq": "1984000\n",
    f"{CPUFREQ}4/cpuinfo_max_freq": "1984000\n",
    f"{CPUFREQ}4/scaling_governor": "schedutil\n",
    f"{HWMON}1/in1_label": "VDD_IN\n",
    f"{HWMON}1/in1_input": "5000\n",
    f"{HWMON}1/curr1_input": "1800\n",
    f"{HWMON}1/in2_label": "VDD_CPU_GPU_CV\n",
    f"{HWMON}1/in2_input": "4992\n",
    f"{HWMON}1/curr2_input": "800\n",
    f"{HWMON}3/oc1_event_cnt": "0\n",
    f"{HWMON}3/oc2_event_cnt": "2\n",
    f"{HWMON}3/oc3_event_cnt": "40\n",
}


@pytest.fixture(params=["sh", "busybox"])
def read(request, tmp_path):
    shell = shutil.which(request.param) or pytest.skip(f"{request.param} is not installed")

    def read(files, **tools):
        root = tmp_path / "a board's root"
        scripts = {f"bin/{name}": f"#!/bin/sh\n{script}\n" for name, script in tools.items()}
        (root / "bin").mkdir(parents=True)
        for name, text in (files | scripts).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
            (root / name).chmod(0o755)
        command = [shell, *["sh"] * (request.param == "busybox"), "-c"]
        done = subprocess.run(
            [*command, telemetry_command(root=str(root))],
            env={"PATH": str(root / "bin")},
            capture_output=True,
            text=True,
            check=True,
        )
        assert not done.stderr
        return parse_telemetry(done.stdout).model_copy(update={"cores": None})

    return read


def test_a_pi_with_a_weak_supply(read):
    assert read(PI, vcgencmd=VCGENCMD) == Reading(
        board="Raspberry Pi Compute Module 4 Rev 1.1",
        clock_mhz=600.117184,
        max_clock_mhz=1500,
        governor="ondemand",
        temperature_c=81.816,
        throttling=["under-voltage", "throttled"],
        throttling_since_boot=["under-voltage", "throttled", "soft temperature limit"],
    )


def test_a_pi_whose_user_may_not_ask_the_firmware(read):
    reading = read(PI, vcgencmd="echo VCHI initialization failed; exit 255")
    assert (reading.clock_mhz, reading.throttling) == (1500, None)


def test_a_jetson(read):
    assert read(JETSON, nvpmodel="echo 'NV Power Mode: 15W'; echo 2") == Reading(
        board="NVIDIA Jetson Orin NX Engineering Reference Developer Kit",
        clock_mhz=1984,
        max_clock_mhz=1984,
        governor="schedutil",
        power_mode="15W",
        temperature_c=52.5,
        overcurrent_events=42,
        power_w=9,
    )


def test_a_jetson_with_sensors_missing(read):
    files = {name: text for name, text in JETSON.items() if not name.endswith("curr1_input")}
    reading = read(files | {f"{THERMAL}0/temp": "-256000\n"})
    assert (reading.power_w, reading.power_mode, reading.temperature_c) == (None, None, 61)


def test_a_machine_with_no_sensors(read):
    assert read({}) == Reading()


def test_cores():
    assert parse_telemetry("nproc\t6\n").cores == 6


@given(st.lists(st.tuples(st.sampled_from([*PI, *JETSON, "vcgencmd", "nproc"]), st.text())))
def test_nothing_that_a_device_prints_breaks_the_parser(lines):
    reading = parse_telemetry("\n".join(f"{source}\t{value}" for source, value in lines))
    assert Reading.model_validate_json(reading.model_dump_json()) == reading


def test_the_core_count_ignores_openmp_s_variables():
    variables = os.environ | {"OMP_NUM_THREADS": "99", "OMP_THREAD_LIMIT": "1"}
    said = subprocess.check_output(["sh", "-c", telemetry_command()], env=variables, text=True)
    assert parse_telemetry(said).cores == len(os.sched_getaffinity(0))
