"""A deploy and its undoing, which the slow tests repeat with each transport and server."""


def test_a_release_is_deployed_and_a_failed_one_undone(serving, bundles):
    serving.configure(restart="echo cannot start; false")
    outcome = serving.deploy(bundles.new)
    assert outcome.exit_status == 1
    assert "cannot start" in outcome.entry.error
    assert serving.serves(bundles.old)
    serving.server.wait_until_idle()
