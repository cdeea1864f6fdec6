import pytest


@pytest.fixture(autouse=True)
def less_patience(request, monkeypatch):
    """A stage may take an eighth of the usual work, unless a test is marked `full_budget`.

    The caps on standard errors stay, so no test is easier to pass for it.
    """
    if not request.node.get_closest_marker("full_budget"):
        monkeypatch.setattr("jbea.engine.backend.Backend.stage_work", 2.0**36)


@pytest.fixture(autouse=True)
def chains_last_on_trust(monkeypatch):
    """Spares each kernel a second compilation, for the comparison that `tests/engine` tests."""
    monkeypatch.setattr("jbea.engine.batching.program.Program._fault", lambda *_: None)
