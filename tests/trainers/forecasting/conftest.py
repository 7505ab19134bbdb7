import pytest


@pytest.fixture
def engine(monkeypatch):
    """The stand-in takes the place of every engine. Its records start empty."""
    from tests.trainers.forecasting import stand_in
    from trainers.forecasting import engines

    monkeypatch.setitem(engines.ENGINES, stand_in.KalmanConfig, stand_in.__name__)
    monkeypatch.setattr(engines, "choose", lambda history: stand_in)
    monkeypatch.setattr(stand_in, "FITS", [])
    monkeypatch.setattr(stand_in, "ASKED", [])
    return stand_in
