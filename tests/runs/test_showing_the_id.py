"""A script that dies while it waits has already shown the id by which its run is found."""

import gbdtlaunch
from gbdtlaunch.backends.local import LocalScheduler
from gbdtlaunch.common.console import log, only_warnings
from tests.support import dataset_for


def test_the_sdk_shows_the_id_before_it_submits_even_without_logging(monkeypatch, capsys):
    dataset, shown = dataset_for(rows=100), []
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", False)  # to pytest's handlers
    monkeypatch.setattr(LocalScheduler, "submit", lambda _: shown.append(capsys.readouterr().err))
    run = gbdtlaunch.train(dataset, detach=True)
    with only_warnings():
        hidden = gbdtlaunch.train(dataset, detach=True)
    assert f"Run {run.id}\n" in shown[0]
    assert hidden.id not in shown[1]
