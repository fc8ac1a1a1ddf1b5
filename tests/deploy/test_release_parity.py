"""When a deploy compares layers, and what they count for."""

from contextlib import ExitStack

import pytest

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.progress import SILENT
from edgeinfer.deploy import release_parity
from edgeinfer.deploy.candidate import CandidateModel
from edgeinfer.deploy.staging import staged
from tests.support.measured import classifier, make_bundle, with_weight


@pytest.fixture
def check(tmp_path, server):
    """Takes a reference, and gives a function of `layers` and the bytes sent."""
    with server.device() as device, ExitStack() as stack:

        def against(reference=None):
            bundle = make_bundle(tmp_path / "bundle", classifier, reference)
            ready = stack.enter_context(staged(device, bundle))
            candidate = CandidateModel(bundle, ready.manifest, [])
            return lambda layers=None, sent=0: (
                release_parity.check_release(ready, candidate, layers, sent, SILENT).result
            )

        yield against


def test_layers_are_fetched_when_small_or_asked_for(check, monkeypatch):
    run = check()
    assert run().layers
    assert not run(layers=False).layers
    monkeypatch.setattr(release_parity, "_SMALL_DUMP_BYTES", 1000)
    assert not run(sent=1000).layers
    assert run(sent=1_000_000).layers
    assert run(layers=True).layers


def test_a_card_with_no_room_for_layers_still_gets_a_verdict(check, server):
    run = check(with_weight(classifier(), "bias", lambda bias: bias + 1))
    # Room for the spare 4 MB, the input and the output, and no more.
    server.replace_tool("df", "echo /dev/root 9999 6000 3912 60% /")
    result = run()
    assert (result.passed, result.layers) == (False, [])
    with pytest.raises(DeviceError, match=r"Comparing layers needs 4\.1 MB"):
        run(layers=True)


def test_a_layer_over_budget_fails_only_when_layers_were_asked_for(check):
    # The next layer undoes the doubling exactly, so the outputs agree.
    doubled = with_weight(classifier(), "w2", lambda w: w * 2)
    run = check(with_weight(doubled, "w3", lambda w: w / 2))
    result = run()
    assert (result.passed, result.first_bad_layer) == (True, "second_node")
    assert "breaks its budget" in result.notes[0]
    assert not run(layers=True).passed


def test_wrong_outputs_fail_by_default(check):
    result = check(with_weight(classifier(), "w2", lambda w: w * 2))()
    assert (result.passed, result.first_bad_layer) == (False, "second_node")


def test_int8_never_does_without_its_layers(tmp_path, server, monkeypatch):
    monkeypatch.setattr(release_parity, "_SMALL_DUMP_BYTES", 0)
    # The outputs agree, as above.
    doubled = with_weight(classifier(), "w2", lambda w: w * 2)
    reference = with_weight(doubled, "w3", lambda w: w / 2)
    bundle = make_bundle(tmp_path / "bundle", classifier, reference, precision="int8")
    with server.device() as device, staged(device, bundle) as ready:
        candidate = CandidateModel(bundle, ready.manifest, [])
        for layers in (None, False):
            result = release_parity.check_release(ready, candidate, layers, 0, SILENT).result
            assert (result.passed, result.first_bad_layer) == (False, "second_node")
