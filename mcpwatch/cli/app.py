"""The command line."""

from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from mcpwatch import __version__
from mcpwatch.cli import logs
from mcpwatch.cli.commands import asking, deciding, keeping, reading, watching
from mcpwatch.cli.options import CONFIG_FLAGS
from mcpwatch.model import UserError, is_package

_TAKE_A_COMMAND = ("probe", "lint", "versions", "digest")
_JOBS = {
    "Watch servers": watching.app,
    "Read them once": reading.app,
    "See what happened": asking.app,
    "Decide": deciding.app,
    "Keep the record": keeping.app,
}


class _GroupedByJob(TyperGroup):
    """Typer's own panels need rich, which would slow --help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, job in _JOBS.items():
            with formatter.section(title):
                commands = typer.main.get_group(job).commands
                formatter.write_dl([(f"{name:12}", each.get_short_help_str(90)) for name, each in commands.items()])


app = typer.Typer(
    help="A Prometheus exporter and health monitor for MCP servers.",
    epilog="Exit status: 0 fine, 1 drift or disagreement, 2 bad usage or configuration, "
    "3 a server could not be read or used.",
    cls=_GroupedByJob,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _job in _JOBS.values():
    app.registered_commands += _job.registered_commands


def run_command_line(arguments: list[str]) -> None:
    # `-c FILE` may also come before the command.
    leading = (
        2 if arguments[:1] and arguments[0] in CONFIG_FLAGS else int("".join(arguments[:1]).startswith("--config"))
    )
    if leading and len(arguments) > leading:
        arguments = [arguments[leading], *arguments[:leading], *arguments[leading + 1 :]]
    command: list[str] = []
    if "--" in arguments and (
        arguments[0] in _TAKE_A_COMMAND
        or (arguments[0] == "diff" and any(map(is_package, arguments[: arguments.index("--")])))
    ):
        split = arguments.index("--")
        arguments, command = arguments[:split], arguments[split + 1 :]
        if not command:
            raise UserError("a command must follow `--`.")
    logs.configure("error", "logfmt")
    app(arguments, prog_name="mcpwatch", obj=command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mcpwatch {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    pass
