"""Searching the metrics around an incident."""

import pytest

from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import Record
from alertscore.core.times import MINUTE
from alertscore.service.config import Config
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.sources.incident_evidence import Searcher
from tests.support import servers
from tests.support.data import T0, samples


@pytest.mark.parametrize(("start", "is_searched"), [(200, True), (400, False)])
def test_an_outage_that_took_the_server_down_is_not_called_searched(tmp_path, start, is_searched):
    scraped = [sample for minute, sample in enumerate(samples([1] * 600)) if not 400 < minute < 460]
    with servers.prometheus(tmp_path / "p", {'up{instance="nas"}': scraped}) as server:
        settings = Config(prometheus={"url": server.url}).prometheus
        with PrometheusHistory(settings) as history:
            searcher = Searcher(history, Record(), Window(T0, T0 + 600 * MINUTE), 0)
            evidence = searcher.search({}, T0 + start * MINUTE, T0 + (start + 60) * MINUTE)
    assert evidence.searched == is_searched
