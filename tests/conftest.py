import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from alertscore.service.cli import run as run_command
from tests.support import servers
from tests.support.harness import Harness

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["TZ"] = "UTC"  # in any other zone, a time that names none is refused
time.tzset()

# Noted at the start, since some tests take it off the PATH on purpose.
HAS_PROMETHEUS = shutil.which("prometheus") is not None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Workers begin at even distances in the list. A long test that began late would end alone."""
    longest = [item for item in items if item.path.name.startswith("test_lab_")]
    rest = [item for item in items if item not in longest]
    for number, item in enumerate(longest):
        rest.insert(number * len(items) // len(longest) + 2 * bool(number), item)
    items[:] = rest


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    for name in [name for name in os.environ if name.startswith("ALERTSCORE_")]:
        monkeypatch.delenv(name)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Keywords are flags, and `status` is the one expected."""

    def run(*arguments, status=0, **flags):
        words = [str(argument) for argument in arguments]
        for name, value in flags.items():
            flag = "--" + name.rstrip("_").replace("_", "-")
            words += [flag] if value is True else [f"{flag}={value}"]
        result = Result(run_command(words), *capsys.readouterr())
        if not HAS_PROMETHEUS and "needs the program `prometheus`" in result.out + result.err:
            servers.program("prometheus")
        assert result.status == status, result.err + result.out[:2000]
        return result

    return run


@pytest.fixture
def write():
    def write_file(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_file


@pytest.fixture(scope="session")
def postgres():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/alertscore.db"
    return request.getfixturevalue("postgres").database()


@pytest.fixture
def make_app(tmp_path):
    made = []

    def make(db=None, **options):
        made.append(Harness(db or f"sqlite:///{tmp_path}/alertscore.db", **options))
        return made[-1]

    yield make
    for harness in made:
        harness.close()


@pytest.fixture
def app(db_url, make_app):
    """Every test that takes this runs on both databases."""
    return make_app(db_url)
