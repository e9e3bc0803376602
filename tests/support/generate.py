"""`make generate`: writes the committed files that are made from code."""

from collections import Counter
from textwrap import fill

from typer.main import get_command

from alertscore.service.cli import build_app
from tests.support import dashboards
from tests.support.data import ROOT

INTRODUCTION = """\
# Commands

This page is made from `--help` by `make generate`. Results go to standard output, and progress and
warnings go to standard error. The exit status is 0 for success, 1 for a failed gate, and 2 for bad
input or an unreachable source. A `TIME` is any [spelling that files may use](files.md#times), or
`now`, `2h ago` or `in 30m`. A `DURATION` is written as in a rule file: `90s`, `1h30m`, `7d`.
"""
SHARED_BY = 3  # commands; an option that so many have is described only once


def commands(command, name, parent=None):
    """Yield each command that has no subcommands, with its context."""
    context = command.context_class(
        command, info_name=name, parent=parent, terminal_width=96, max_content_width=96
    )
    for child, each in getattr(command, "commands", {}).items():
        yield from commands(each, child, context)
    if not hasattr(command, "commands"):
        yield command, context


def options(command, context):
    """A command's options, by their line of help."""
    params = (each for each in command.params if each.param_type_name == "option")
    return {param.get_help_record(context): param for param in params if not param.hidden}


def reference():
    every = list(commands(get_command(build_app()), "alertscore"))
    counts = Counter(line for command, context in every for line in options(command, context))
    # An option that has several meanings is shared in its most usual one.
    usual = {name: text for (name, text), n in reversed(counts.most_common()) if n >= SHARED_BY}
    shared = sorted(usual.items())
    formatter = every[0][1].make_formatter()
    formatter.write_dl(shared)
    parts = [INTRODUCTION, f"## Shared options\n\n```text\n{formatter.getvalue()}```\n"]
    for command, context in every:
        taken = [param for line, param in options(command, context).items() if line in shared]
        command.params = [param for param in command.params if param not in taken]
        command.add_help_option = False
        title = context.command_path.removeprefix("alertscore ")
        parts.append(f"## {title}\n\n```text\n{command.get_help(context)}\n```\n")
        if taken:
            names = ", ".join(f"`{param.opts[0]}`" for param in taken)
            parts.append(fill(f"Shared options: {names}.", 120, break_on_hyphens=False) + "\n")
    return "\n".join(parts)


def files():
    return dashboards.files() | {"docs/commands.md": reference()}


if __name__ == "__main__":
    for path, text in files().items():
        (ROOT / path).write_text(text)
