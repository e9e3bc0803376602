"""`make generate`: writes the committed files that are made from code."""

from typer.main import get_command

from alertscore.service.cli import build_app
from tests.support import dashboards
from tests.support.data import ROOT

INTRODUCTION = """\
# Commands

Generated from `--help` by `make generate`. Results go to standard output; progress and warnings
go to standard error. The exit status is 0 for success, 1 for a failed gate, and 2 for bad input
or an unreachable source. A `TIME` is any [spelling that files may use](files.md#times), or
`now`, `2h ago` or `in 30m`. A `DURATION` is written as in a rule file: `90s`, `1h30m`, `7d`.
"""


def sections(command, name, parent=None):
    context = command.context_class(
        command, info_name=name, parent=parent, terminal_width=96, max_content_width=96
    )
    for child, each in getattr(command, "commands", {}).items():
        yield from sections(each, child, context)
    if not hasattr(command, "commands"):
        title = context.command_path.removeprefix("alertscore ")
        yield f"## {title}\n\n```text\n{command.get_help(context)}\n```\n"


def files():
    return dashboards.files() | {
        "docs/commands.md": "\n".join(
            [INTRODUCTION, *sections(get_command(build_app()), "alertscore")]
        )
    }


if __name__ == "__main__":
    for path, text in files().items():
        (ROOT / path).write_text(text)
