import pytest

from edgeinfer.core.errors import UsageError
from edgeinfer.profiles import load_profile, runs_here
from edgeinfer.profiles.loader import best_profile

A76 = {"asimd", "crc32", "atomics", "asimdrdm", "asimddp", "fphp", "asimdhp"}
AVX2 = {"avx2", "fma", "sse4_2", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512vl", "avx512bw", "avx512dq"}


@pytest.mark.parametrize(
    ("architecture", "features", "parts", "name"),
    [
        ("aarch64", {"asimd", "crc32"}, {0xD08}, "pi-cm4"),
        ("aarch64", {"asimd", "crc32"}, {0xD03}, "pi-3"),
        ("aarch64", {"asimd", "crc32"}, {0xD07}, "aarch64"),
        ("aarch64", {"asimd", "crc32"}, {0xD03, 0xD08}, "pi-cm4"),
        ("aarch64", {"asimd", "crc32"}, {0xD03, 0xD09}, "aarch64"),
        ("aarch64", A76, {0xD05}, "rk3566"),
        ("aarch64", A76, {0xD05, 0xD0B}, "rk3588"),
        ("aarch64", A76, {0xD05, 0xD41}, "pi-5"),
        ("aarch64", A76, {0xD0B}, "pi-5"),
        ("aarch64", A76, {0xD42}, "orin-nx"),
        ("aarch64", A76, {0xD0C}, "pi-5"),
        ("x86_64", AVX2, set(), "x86-avx2"),
        ("x86_64", AVX2 | {"avx_vnni"}, set(), "x86-avx2-vnni"),
        ("x86_64", AVX512 | {"avx_vnni", "avx512_vnni"}, set(), "x86-avx512-vnni"),
        ("x86_64", AVX2 | {"avx512f"}, set(), "x86-avx2"),
        ("x86_64", AVX512, set(), "x86-avx512"),
        ("x86_64", AVX512 | {"avx512_vnni"}, set(), "x86-avx512-vnni"),
    ],
)
def test_the_best_profile_for_a_cpu(architecture, features, parts, name):
    assert best_profile(architecture, features, parts).name == name


def test_native_runs_here():
    native = load_profile("native")
    assert runs_here(native.architecture, native.cpu_features)


def test_a_file_saved_on_windows_extends_a_builtin(tmp_path):
    text = 'extends = "pi-cm4"\r\nl2_kib = 512\r\n'
    (tmp_path / "my board é.toml").write_bytes(text.encode("utf-8-sig"))
    profile = load_profile(str(tmp_path / "my board é.toml"))
    assert (profile.name, profile.l2_kib, profile.emulator_cpu) == ("my-board", 512, "cortex-a72")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('extends = "PI-CM4"', "Did you mean 'pi-cm4'"),
        ('extends = "pi-cm5"', "Did you mean 'pi-cm4'"),
        ('extends = "pi-cm4"\nl2_kb = 1', "Did you mean 'l2_kib'"),
        ('extend = "pi-cm4"', "Did you mean 'extends'"),
        ('extends = "x86-avx2"\ntile_pixels = 7\ntile_vectors = 2', "needs 17 registers"),
        ('extends = "pi-cm4"\nisa = "avx2"', "does not exist on aarch64"),
        ('extends = "x86-avx2"\nschedule = "cortex-a53"', "is for isa neon"),
        ('extends = "pi-cm4"\nformat_version = 2', "Upgrade"),
        ("extends = ", "Cannot read"),
        ("", "isa: this key is required"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, complaint):
    (tmp_path / "board.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        load_profile(str(tmp_path / "board.toml"))


def test_a_misspelt_target_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'orin-nx'"):
        load_profile("orin_nx")
