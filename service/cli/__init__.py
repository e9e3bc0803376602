"""The command line. Commands import what they need when they run, so that --help is quick."""

import re
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from alertscore.core.errors import InputError
from alertscore.service.cli.common import warn
from alertscore.service.errors import NotFoundError, SourceError, StoreError

# The module of each command. Only the one that is asked for is loaded.
_COMMANDS = {
    "serve": ("serve", "demo", "poll", "check"),
    "advise": ("advise", "explain", "drill"),
    "report": ("report", "what-if", "digest"),
    "replay": ("replay",),
    "tune": ("tune",),
    "evaluate": ("evaluate",),
    "snapshot": ("snapshot",),
    "record": ("label", "incident", "maintenance"),
    "questions": ("confirm", "reject", "incident"),
    "files": ("import", "export", "backup"),
}
_USUAL = (
    "advise",
    "drill",
    "import",
    "serve",
    "report",
    "incident",
    "explain",
    "replay",
    "snapshot",
    "demo",
)
FAILED = 2  # the exit status after an error


class _UsualFirst(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*_USUAL, *(name for name in super().list_commands(ctx) if name not in _USUAL)]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = [(n, self.commands[n].get_short_help_str(200)) for n in self.list_commands(ctx)]
        for title, own in (
            ("Commands", rows[: len(_USUAL)]),
            ("More commands", rows[len(_USUAL) :]),
        ):
            with formatter.section(title):
                formatter.write_dl(own)


class _PlainArguments(TyperCommand):
    """Lists a command's arguments without their Python types, which tell a user nothing."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row and parameter.param_type_name == "argument":
                arguments.append((re.sub(r" <[^|]*>$", "", row[0]), row[1]))
            elif row:
                options.append(row)
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _with_plain_help(app: typer.Typer) -> typer.Typer:
    for command in app.registered_commands:
        command.cls = _PlainArguments
    for group in app.registered_groups:
        if group.typer_instance:
            _with_plain_help(group.typer_instance)
    return app


_HELP = """Find the Prometheus alert rules that raise false alarms or miss outages, and fix them.

\b
Start with:
  alertscore advise RULES --prometheus http://localhost:9090
"""


def build_app(modules: Iterable[str] = _COMMANDS) -> typer.Typer:
    """The program with the commands of these modules."""
    app = typer.Typer(
        help=_HELP,
        cls=_UsualFirst,
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in modules:
        app.add_typer(import_module(f"{__name__}.{module}").app)
    return _with_plain_help(app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"alertscore {version('alertscore')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _refuse_second_server(arguments: list[str]) -> None:
    if sum(each.partition("=")[0] == "--prometheus" for each in arguments) > 1:
        raise InputError("--prometheus takes one server; run alertscore once for each")


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        _refuse_second_server(arguments)
        command = arguments[0] if arguments else None
        needed = [module for module, names in _COMMANDS.items() if command in names]
        build_app(needed or _COMMANDS)(arguments, prog_name="alertscore")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (InputError, NotFoundError, SourceError, StoreError) as error:
        warn(str(error), "error")
    except MemoryError:
        warn("this needs more memory than there is; split the input, or narrow the range", "error")
    except OSError as error:
        warn(f"{error.filename or 'output'}: {error.strerror}", "error")
    return FAILED
