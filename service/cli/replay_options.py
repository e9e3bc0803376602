"""The options that say which history and which incidents, for the commands that replay."""

from collections.abc import Callable, Collection
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Struct
from typer import Argument

from alertscore.core.errors import InputError
from alertscore.service import clock
from alertscore.service.cli.common import (
    AlertmanagerPlace,
    ConfigFile,
    DateOrderOption,
    Db,
    GrafanaUrl,
    Inferring,
    PrometheusUrl,
    Timezone,
    load,
    read_time,
    text_option,
    warn,
)

if TYPE_CHECKING:
    from alertscore.service.config import Config
    from alertscore.service.replay.open_run import RunOptions

RulePaths = Annotated[
    list[Path] | None,
    Argument(
        metavar="[RULES]...", help="Rule files or folders; by default, the server's own rules."
    ),
]
Metrics = Annotated[
    Path | None, text_option("FILE", "History as CSV, or a saved query_range reply.")
]
Snapshots = Annotated[
    Path | None, text_option("DIR", "Exported snapshots and their incidents, with no database.")
]
Incidents = Annotated[Path | None, text_option("FILE", "Judge by these, and touch no database.")]
Start = Annotated[
    str | None, text_option("TIME", "By default 30d ago, or a week before the first incident.")
]
End = Annotated[str | None, text_option("TIME", "By default, now.")]
Step = Annotated[
    str | None, text_option("DURATION", "By default the group's interval, else the server's.")
]
Lookback = Annotated[
    str | None, text_option("DURATION", "How long a file's sample stands: 5m, or its rows' gap.")
]
CaFile = Annotated[
    Path | None, text_option("FILE", "The authority that signed the server's certificate.")
]
Tenant = Annotated[str | None, text_option("ID", "For Mimir or Thanos.")]
Failures = Annotated[
    list[Path] | None, text_option("FILE", "Failures of your own, to drill beside the usual ones.")
]
Html = Annotated[Path | None, text_option("FILE", "Also write a self-contained page.")]


class RunFlags(Struct, frozen=True, kw_only=True):
    """The flags that commands which read history have in common."""

    prometheus: PrometheusUrl = None
    grafana: GrafanaUrl = None
    metrics: Metrics = None
    snapshots: Snapshots = None
    incidents: Incidents = None
    start: Start = None
    end: End = None
    step: Step = None
    alertmanager: AlertmanagerPlace = None
    failures: Failures = None
    infer: Inferring = None
    lookback: Lookback = None
    timezone: Timezone = None
    date_order: DateOrderOption = None
    ca_file: CaFile = None
    tenant: Tenant = None
    config: ConfigFile = None
    db: Db = None

    def settings(self) -> "Config":
        """The config, with these flags laid over it."""
        settings = load(
            self.config,
            db=self.db,
            timezone=self.timezone,
            date_order=self.date_order,
            prometheus__url=self.prometheus,
            prometheus__ca_file=self.ca_file,
            prometheus__tenant=self.tenant,
            alertmanager=self.alertmanager,
            grafana__url=self.grafana,
            failures=self.failures or None,
        )
        return settings.inferring(self.infer)

    def run_options(self) -> "RunOptions":
        """Which history, incidents and routes the flags ask for."""
        from alertscore.service.formats.fields import period
        from alertscore.service.replay.engine import Range
        from alertscore.service.replay.open_run import RunOptions
        from alertscore.service.scores.messages import RouteOptions

        config, now = self.settings(), clock.now()
        if self.metrics and self.prometheus:
            raise InputError("give one source of history: --prometheus URL or --metrics FILE")
        return RunOptions(
            config=config,
            now=now,
            range=Range(
                read_time(config, "--start", self.start, now),
                read_time(config, "--end", self.end, now),
                period("--step", self.step) if self.step else None,
            ),
            metrics=self.metrics,
            lookback=period("--lookback", self.lookback) if self.lookback else None,
            # A folder of snapshots stands alone, unless a flag asks for the server too.
            use_server=bool(self.prometheus or not self.snapshots),
            incidents=self.incidents,
            snapshots=self.snapshots,
            routes=RouteOptions(bool(self.alertmanager)),
            warn=warn,
        )


Command = Callable[..., None]
_SHOWN_FIRST = 8  # of RunFlags: those that say which history. The others follow a command's own.


def with_run_flags(
    *, without: Collection[str] = (), **reworded: Any
) -> Callable[[Command], Command]:
    """Give a command the options of `RunFlags`, which it gets as its first argument.

    Typer knows only plain parameters, so the command's signature is rewritten to list them all.
    `reworded` replaces an option, for a command in which it needs other help.
    """
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=reworded.get(name, option))
        for name, option in RunFlags.__annotations__.items()
    ]
    first, last = (
        [parameter for parameter in part if parameter.name not in without]
        for part in (shared[:_SHOWN_FIRST], shared[_SHOWN_FIRST:])
    )

    def decorate(command: Command) -> Command:
        def run(**given: Any) -> None:
            flags = {parameter.name: given.pop(parameter.name) for parameter in (*first, *last)}
            command(RunFlags(**flags), **given)

        _, *own = signature(command).parameters.values()
        parameters = [*first, *(each.replace(kind=Parameter.KEYWORD_ONLY) for each in own), *last]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__dict__["__signature__"] = Signature(parameters)
        return run

    return decorate
