"""A coarse pass and reusing results ask a real Prometheus less, and change no answer."""

import random
import threading

import pytest

from alertscore.core.firing.coarse_pass import focused
from alertscore.core.firing.grid import Grid
from alertscore.core.rules.rule import Rule
from alertscore.core.scoring.counts import Window
from alertscore.core.scoring.tables import Record
from alertscore.core.times import DAY, MINUTE
from alertscore.service.config import Config, Prometheus
from alertscore.service.errors import InvalidQueryError
from alertscore.service.history.cached_history import CachedHistory
from alertscore.service.history.prometheus import PrometheusHistory
from alertscore.service.history.remote import Remote
from alertscore.service.history.result_cache import ResultCache
from alertscore.service.replay.engine import Engine, Range, usual_range
from tests.support import servers
from tests.support.data import T0, at, rule, rule_file, samples

LENGTH = 4 * 1440
NOW = T0 + 10 * DAY


def bursts(seed):
    draw, values = random.Random(seed), [0] * LENGTH
    for start in (0, LENGTH - 12, *draw.sample(range(LENGTH - 30), 6)):
        for minute in range(start, start + draw.randint(3, 12)):
            values[minute] = draw.randint(2, 9) + seed / 10  # `topk` breaks ties at random
    return samples(values)


SERIES = {
    "up": samples([1] * LENGTH),
    'x{host="calm",disk="a"}': samples([0] * LENGTH),
    **{f'x{{host="h.{n // 2}",disk="{"ab"[n % 2]}"}}': bursts(n) for n in range(4)},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with servers.prometheus(tmp_path_factory.mktemp("p"), SERIES) as process:
        yield process


class Counting(CachedHistory):
    ticks = 0

    def _range(self, expr, grid):
        self.ticks += 0 if "(up[" in expr else len(grid)
        return super()._range(expr, grid)


def firings(fired):
    alerts = fired.alerts
    return sorted(
        (sorted(alerts.labels(n).items()), alerts.start[n], alerts.end[n])
        for n in range(len(alerts))
    )


@pytest.mark.parametrize("minutes", [2, 5, 7])
@pytest.mark.parametrize(
    "expr",
    [
        "x > 1",
        "sum by (host) (x) > 1",
        "x > on (host) group_left min by (host) (x)",
        "x > scalar(avg(x))",
        "topk(1, x > 1)",
        'sum by (host) (x{disk="a"} > 1) or vector(1)',
        'label_replace(x{host="h.0"}, "host", "$1", "disk", "(a)") > 1',
        "max_over_time(x[3m]) > 1 unless on () hour() == 3",
    ],
)
def test_a_coarse_pass_finds_exactly_the_same_firings(server, expr, minutes):
    labels = {"high": "{{ if gt $value 1.0 }}yes{{ end }}"} if expr == "x > 1" else {}
    rule = Rule(name="R", expr=expr, hold=minutes * MINUTE, labels=labels, query_offset=7000)
    window = Window(T0 + MINUTE, T0 + (LENGTH - 3) * MINUTE)
    with PrometheusHistory(Prometheus(url=server.url)) as history:
        coarse, tracing = (
            Engine(history, Config().limits, Range(), usual_range(Range(), NOW, Record()))
            for _ in range(2)
        )
        assert firings(coarse.fire(rule, window)) == firings(tracing.trace(rule, window)) != []


def test_only_labels_that_keep_series_apart_narrow_a_query():
    rule, fired = Rule(name="R", expr="", labels={"disk": "d"}), [{"host": "a", "disk": "d"}]
    assert focused(rule, "x / y{a='b'}", fired) == """x{host=~"a"} / y{a='b', host=~"a"}"""
    assert focused(rule, "x / scalar(y)", fired) == "x / scalar(y)"


def read(server, tmp_path, days, expr="max_over_time(x[1h])", **access):
    """Every result in so many days, and how many ticks the server was asked for."""
    grid = Grid.within(T0, T0 + days * DAY - 1, MINUTE)
    cache = ResultCache(tmp_path / "cache/results.db", NOW)
    with Counting(Prometheus(url=server.url, **access), cache, NOW) as history:
        results = sorted(
            (sorted(series.labels.items()), tick, value)
            for _, chunk in history.evaluate(expr, grid)
            for series in chunk
            for tick, value in zip(series.ticks.tolist(), series.values.tolist(), strict=True)
        )
    cache.close()
    return results, history.ticks


def test_a_day_more_costs_a_days_queries(server, tmp_path):
    assert read(server, tmp_path, 3)[1] == 3 * 1440
    reused, asked = read(server, tmp_path, 4)
    assert 1440 <= asked < 1440 + 120  # and the first hour, which retention would change
    assert reused == read(server, tmp_path / "elsewhere", 4)[0]


def test_a_cache_that_is_damaged_or_unwritable_costs_only_time(server, tmp_path):
    right, _ = read(server, tmp_path, 1)
    (tmp_path / "cache/results.db").write_text("damaged" * 1000)
    assert read(server, tmp_path, 1) == (right, 1440)
    assert read(server, tmp_path / "cache/results.db", 1) == (right, 1440)


def test_nothing_is_reused_once_the_past_was_rewritten(tmp_path):
    with servers.prometheus(tmp_path / "p", SERIES, flags=["--web.enable-admin-api"]) as server:
        assert read(server, tmp_path, 1)[0]
        deleting = f"{server.url}/api/v1/admin/tsdb/delete_series"
        assert servers.http.post(deleting, params={"match[]": "x"}).is_success
        assert read(server, tmp_path, 1) == ([], 1440)


def test_nothing_is_reused_where_an_import_would_leave_no_trace(server, tmp_path, monkeypatch):
    flags = {"storage.tsdb.allow-overlapping-compaction": "false"}
    monkeypatch.setattr(PrometheusHistory, "flag", lambda _, name: flags.get(name))
    assert read(server, tmp_path, 1)[1] == read(server, tmp_path, 1)[1] == 1440


def test_results_are_not_shared_between_users(server, tmp_path):
    assert read(server, tmp_path, 1, tenant="a")[1] == read(server, tmp_path, 1, tenant="b")[1]


def test_a_gap_is_asked_for_again_since_it_may_be_filled(tmp_path):
    down = SERIES | {"up": [each for n, each in enumerate(SERIES["up"]) if not 800 < n < 900]}
    with servers.prometheus(tmp_path / "p", down) as server:
        read(server, tmp_path, 1)
        assert read(server, tmp_path, 1)[1] == 1440  # the day that holds it


def test_a_proxy_that_redirects_all_but_the_api_is_asked_in_full(server, tmp_path, monkeypatch):
    send = Remote._send

    def redirecting(remote, path, *more):
        return send(remote, path, *more) if path.startswith("/api/") else (302, b"")

    monkeypatch.setattr(Remote, "_send", redirecting)
    assert read(server, tmp_path, 1)[1] == read(server, tmp_path, 1)[1] == 1440


def test_the_gate_sees_an_edit_fail_between_the_looks_of_a_coarse_pass(tmp_path, cli, write):
    info = {'info{host="calm",v="1"}': SERIES["up"], 'info{host="calm",v="2"}': SERIES["up"][77:78]}
    old, new = (
        write(name, rule_file(rule(expr, hold="3h")))
        for name, expr in (("old.yml", "x > 1"), ("new.yml", "x * on (host) group_left info > 1"))
    )
    with servers.prometheus(tmp_path / "p", SERIES | info) as server:
        flags = {"prometheus": server.url, "baseline": old, "start": at(0), "end": at(LENGTH)}
        assert "many-to-many" in cli("replay", new, "--no-regressions", **flags, status=2).err


def test_reading_ahead_asks_one_query_at_a_time_and_ends_with_its_block(server):
    taken, first_is_taken = [], threading.Event()
    with PrometheusHistory(Prometheus(url=server.url)) as history:

        def steps():
            while True:
                taken.extend(history.map(lambda _: threading.current_thread(), [1, 2]))
                first_is_taken.set()
                yield

        with history.reading_ahead(steps()):
            assert first_is_taken.wait(60)
            at_once = set(history.map(lambda _: threading.current_thread(), [1, 2]))
    assert taken[0] is taken[1] and not taken[0].is_alive()
    assert threading.current_thread() not in {taken[0], *at_once}


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_failure_in_reading_ahead_is_left_to_whoever_needs_the_result(server):
    with PrometheusHistory(Prometheus(url=server.url)) as history:

        def steps():
            yield list(history.evaluate("x +", Grid(0, 1, MINUTE)))

        with history.reading_ahead(steps()), pytest.raises(InvalidQueryError):
            next(steps())
