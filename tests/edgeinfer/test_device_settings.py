import pytest

from edgeinfer._settings import read_settings
from edgeinfer.core.errors import UsageError


def read_device(folder, text):
    (folder / "edgeinfer.toml").write_text(f"[devices.board]\n{text}\n")
    return read_settings(folder / "edgeinfer.toml").devices["board"]


def test_a_model_overrides_only_the_keys_that_it_names(tmp_path):
    device = read_device(
        tmp_path,
        'host = "b"\nrestart = "all"\nkeep_releases = 9\n'
        '[devices.board.per_model.one]\nrestart = "own"\nfiles = ["app"]',
    )
    one, other = device.release_of("one"), device.release_of("other")
    assert (one.restart, one.keep_releases, one.files) == ("own", 9, (tmp_path / "app",))
    assert (other.restart, other.files) == ("all", ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('host = "pi:hunter2@b"', "a password is asked for"),
        ('host = "b"\npassword = "hunter2"', "password"),
        ('host = "b:1"\nport = 2', "names port 1"),
        ('host = "b"\ndirectory = "~pi/apps"', "full path"),
        ('host = "b"\ndirectory = "a\\nb"', "control characters"),
        ('host = "b"\nemulator = "qemu \'"', "quotation"),
        ('host = "b"\nkeep_releases = 1', "keep_releases"),
        ('host = "b"\nhealthcheck = "true"', "health_check"),
    ],
)
def test_bad_settings_are_explained_and_secrets_not_repeated(tmp_path, text, message):
    with pytest.raises(UsageError, match=message) as caught:
        read_device(tmp_path, text)
    assert "hunter2" not in str(caught.value)
