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
    read_range,
    text_option,
    warn,
)

if TYPE_CHECKING:
    from alertscore.service.config import Config
    from alertscore.service.replay.open_run import RunOptions

RulePaths = Annotated[
    list[Path] | None,
    Argument(
        metavar="RULES",
        help="Rule files or folders. Defaults to the rules that the server has loaded.",
    ),
]
Metrics = Annotated[
    Path | None,
    text_option("FILE", "Read samples from a CSV file or a saved query_range response."),
]
Snapshots = Annotated[
    Path | None,
    text_option(
        "DIR", "Read samples and incidents from a `snapshot export` folder, without a database."
    ),
]
Incidents = Annotated[
    Path | None, text_option("FILE", "Read incidents from this file instead of the database.")
]
Start = Annotated[
    str | None,
    text_option(
        "TIME",
        "The start of the time range. Defaults to 30d ago, or to a week before the first incident.",
    ),
]
End = Annotated[str | None, text_option("TIME", "The end of the time range. Defaults to now.")]
Step = Annotated[
    str | None,
    text_option(
        "DURATION", "The evaluation interval. Defaults to the rule group's, or else the server's."
    ),
]
Lookback = Annotated[
    str | None,
    text_option(
        "DURATION",
        "How long a sample from --metrics stays valid. Defaults to 5m, or to the gap between "
        "rows if that is longer.",
    ),
]
CaFile = Annotated[
    Path | None, text_option("FILE", "The CA certificate used to verify the server's certificate.")
]
Tenant = Annotated[str | None, text_option("ID", "The tenant to query in Mimir or Thanos.")]
Failures = Annotated[
    list[Path] | None,
    text_option("FILE", "A file of your own failures to simulate, besides the built-in ones."),
]


def _checked_page_path(path: Path | None) -> Path | None:
    """Refuse a path that a page cannot be written to, before any work is done or file changed."""
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"{path} exists and is not an HTML file; give --html a name that ends in .html"
        )
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"--html: {path} must name a file in a folder that exists")
    return path


Html = Annotated[
    Path | None,
    text_option(
        "FILE", "Also write the result to a self-contained HTML file.", callback=_checked_page_path
    ),
]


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

    def run_options(self, old_routes: str | None = None) -> "RunOptions":
        """Which history, incidents and routes the flags ask for."""
        from alertscore.service.formats.fields import period
        from alertscore.service.replay.engine import Range
        from alertscore.service.replay.open_run import RunOptions
        from alertscore.service.scores.scorer import RouteOptions

        config, now = self.settings(), clock.now()
        if self.metrics and self.prometheus:
            raise InputError("give one source of history: --prometheus URL or --metrics FILE")
        return RunOptions(
            config=config,
            now=now,
            range=Range(
                *read_range(config, self.start, self.end, now),
                period("--step", self.step) if self.step else None,
            ),
            metrics=self.metrics,
            lookback=period("--lookback", self.lookback) if self.lookback else None,
            # A folder of snapshots stands alone, unless a flag asks for the server too.
            use_server=bool(self.prometheus or not self.snapshots),
            incidents=self.incidents,
            snapshots=self.snapshots,
            routes=RouteOptions(bool(self.alertmanager), old_routes),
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
            # From deep within other imports, NumPy's can take 10 ms longer: CPython then maps and
            # unmaps a second block of its frame stack for hundreds of calls.
            import numpy  # noqa: F401

            flags = {parameter.name: given.pop(parameter.name) for parameter in (*first, *last)}
            command(RunFlags(**flags), **given)

        _, *own = signature(command).parameters.values()
        parameters = [*first, *(each.replace(kind=Parameter.KEYWORD_ONLY) for each in own), *last]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__dict__["__signature__"] = Signature(parameters)
        return run

    return decorate
