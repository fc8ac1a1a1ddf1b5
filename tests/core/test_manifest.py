import pytest

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.generator.emit import emit_bundle
from tests.support.compiled import plan_model
from tests.support.embedded import WITH_PICTURES, small_network


def test_a_manifest_comes_back_as_it_was_written(tmp_path):
    manifest = emit_bundle(plan_model(small_network()), tmp_path, WITH_PICTURES)
    (tmp_path / "manifest.json").write_text(manifest.model_dump_json(), encoding="utf-8")
    assert read_manifest(tmp_path) == manifest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "is not a bundle"),
        ("", "is damaged"),
        ('{"format_version": 1}', "is damaged"),
        ('{"format_version": 2}', "Upgrade edgeinfer"),
    ],
)
def test_what_is_not_a_manifest_is_explained(tmp_path, text, message):
    if text is not None:
        (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_manifest(tmp_path)
