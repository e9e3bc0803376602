"""The `digest` command."""

from typing import Annotated

from typer import Option, Typer

from alertscore.service import clock
from alertscore.service.cli.common import ConfigFile, Db, PrometheusUrl, load, open_store, warn

app = Typer()


@app.command()
def digest(
    send: Annotated[bool, Option("--send", help="Send it now, to `digest.to`.")] = False,
    prometheus: PrometheusUrl = None,
    config: ConfigFile = None,
    db: Db = None,
) -> None:
    """Print the week in a few lines, as the service would send it."""
    from alertscore.service.runtime.digest import current, send_now
    from alertscore.service.runtime.service import Service

    settings = load(config, db=db, prometheus__url=prometheus)
    with open_store(settings) as store:
        service = Service(settings, store, clock.now)
        service.scoreboard.refresh()
        text = current(service).text or "There is nothing to say of this week."
        print(text)
        if send:
            send_now(service, text)
            warn("sent it", "done")
