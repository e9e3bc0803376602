"""The service in this process, on a clock that the test moves."""

from fastapi.testclient import TestClient

from alertscore.core.times import DAY
from alertscore.service.config_sources import parse_config
from alertscore.service.runtime.jobs import Jobs
from alertscore.service.runtime.service import Service
from alertscore.service.server.app import create_app
from alertscore.service.store.database import Database
from tests.support.data import T0, by_rule, metric


class Harness:
    def __init__(self, db, samples=(), **settings):
        self.now = T0 + DAY
        self.config = parse_config({"db": db, **settings})
        self.db = Database.open(db, self.config.limits.rules)
        self.service = Service(self.config, self.db, lambda: self.now, samples)
        self.jobs = Jobs(self.service)
        self.client = TestClient(create_app(self.service), base_url="http://localhost").__enter__()
        self.run("upkeep", "scoring")

    def close(self):
        self.client.__exit__(None, None, None)
        self.jobs.stop()
        self.db.close()

    def run(self, *jobs):
        for job in jobs:
            self.jobs.run(job)
            assert job not in self.service.job_errors, self.service.job_errors[job]

    def send(self, path, body, method="POST", **options):
        reply = self.client.request(method, path, json=body, **options)
        assert reply.is_success, reply.text
        return reply.json()

    def post(self, *events):
        return self.send("/api/v1/events", list(events))["ids"]

    def patch(self, event_id, **changes):
        return self.send(f"/api/v1/events/{event_id}", changes, "PATCH")

    def events(self, **params):
        """Oldest first."""
        return self.send("/api/v1/events", None, "GET", params={"limit": 10_000, **params})[
            "events"
        ][::-1]

    def report(self, **params):
        return by_rule(self.send("/api/v1/report", None, "GET", params=params))

    def scrape(self):
        self.run("upkeep", "scoring")
        return self.client.get("/metrics").text

    def metric(self, name, **labels):
        return metric(self.scrape(), name, **labels)
