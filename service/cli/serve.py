"""Commands that run the service, or its sources once."""

from typing import Annotated

from typer import Exit, Option, Typer

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    AlertmanagerPlace,
    ConfigFile,
    Db,
    Format,
    Formatted,
    GrafanaUrl,
    PrometheusUrl,
    config_file,
    load,
    open_store,
    read_scorer,
    show,
    text_option,
)
from alertscore.service.formats.blocks import Table

app = Typer()

Listen = Annotated[
    str | None, text_option("HOST:PORT", "The address to listen on. Defaults to 127.0.0.1:9877.")
]
Unauthenticated = Annotated[
    bool,
    Option(
        "--allow-unauthenticated", help="Allow listening on a non-loopback address without a token."
    ),
]


@app.command()
def serve(
    listen: Listen = None,
    prometheus: PrometheusUrl = None,
    alertmanager: AlertmanagerPlace = None,
    grafana: GrafanaUrl = None,
    allow_unauthenticated: Unauthenticated = False,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Run the service, which collects alerts, scores rules, and serves metrics and web pages."""
    from alertscore.service.formats.routing.routing_files import read_routing
    from alertscore.service.formats.text import Document
    from alertscore.service.runtime.service import Service
    from alertscore.service.server import http_server
    from alertscore.service.sources.routing import routes_file

    settings = load(
        config,
        listen=listen,
        db=db,
        prometheus__url=prometheus,
        grafana__url=grafana,
        alertmanager=alertmanager,
        allow_unauthenticated=allow_unauthenticated or None,
    )
    if routes := routes_file(settings):  # a mistake in it is refused at once
        read_routing(Document.read(routes))
    with http_server.listen(settings) as listener, open_store(settings) as store:
        http_server.serve(Service(settings, store), listener)


@app.command()
def demo(
    listen: Listen = None,
    allow_unauthenticated: Unauthenticated = False,
    format: Formatted = Format.table,
) -> None:
    """Run the service on a generated month of homelab history."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from alertscore.service.config_sources import load_config
    from alertscore.service.demo import tour
    from alertscore.service.server import http_server

    given = load_config(None, listen=listen, allow_unauthenticated=allow_unauthenticated or None)
    with (
        TemporaryDirectory(prefix="alertscore-demo-") as folder,
        http_server.listen(given) as listener,
    ):
        service = tour.build(given, Path(folder), clock.now())
        with service.db:
            result = tour.results(service)
            http_server.serve(
                service,
                listener,
                lambda url: show(result, tour.as_json, lambda r: tour.blocks(r, url), format),
            )


@app.command()
def poll(
    prometheus: PrometheusUrl = None,
    alertmanager: AlertmanagerPlace = None,
    grafana: GrafanaUrl = None,
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Read past alerts, loaded rules, signals and Grafana annotations into the database once."""
    from alertscore.service.sources.registry import configured, poll_once

    settings = load(
        config, db=db, prometheus__url=prometheus, grafana__url=grafana, alertmanager=alertmanager
    )
    now = clock.now()
    if not configured(settings):
        raise InputError("there is nothing to read; pass --prometheus URL, or --grafana URL")
    with open_store(settings) as store:
        read = poll_once(store, settings, now)
    table = Table(["Source", "Reports read"], list(read.items()))
    show(read, lambda _: {"read": read}, lambda _: [table], format)


@app.command()
def check(
    prometheus: PrometheusUrl = None,
    alertmanager: AlertmanagerPlace = None,
    grafana: GrafanaUrl = None,
    format: Formatted = Format.table,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Test the configuration and each source, and warn of anything that would distort scores."""
    from alertscore.service.runtime.setup_check import check_setup

    settings = load(
        config, db=db, prometheus__url=prometheus, grafana__url=grafana, alertmanager=alertmanager
    )
    now = clock.now()
    checks = check_setup(settings, config_file(config), read_scorer(settings, now).inputs, now)
    rows = [[item.status, item.subject, item.message] for item in checks]
    table = Table(["Status", "Subject", "Finding"], rows)
    show(checks, lambda _: {"checks": checks}, lambda _: [table], format)
    if any(item.status == "error" for item in checks):
        raise Exit(2)
