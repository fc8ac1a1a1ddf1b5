import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.tuning import Tuning, read_tuning, write_tuning


@given(key=st.text(), device=st.text())
def test_any_name_survives(tmp_path_factory, key, device):
    path = tmp_path_factory.getbasetemp() / "tuning" / "any.toml"
    tuning = Tuning(
        device=device, before_ms=1e-5, layers={key: {"algorithm": "direct", "block": 4}}
    )
    write_tuning(tuning, path)
    assert read_tuning(path) == tuning


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "t.toml"
    path.write_bytes(b'\xef\xbb\xbfformat_version = 1\r\n[layers]\r\n"a b" = { rows = 2 }\r\n')
    assert read_tuning(path).layers == {"a b": {"rows": 2}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2", "Upgrade"),
        ("[layers", "delete it"),
        ("[layres]", "layres"),
        ("[layers]\na = { rows = 1.5 }", "layers.a.rows"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_tuning(tmp_path / "t.toml")
