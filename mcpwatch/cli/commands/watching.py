"""Running the daemon, and wiring it to Prometheus and Grafana."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mcpwatch.bundled import bundled
from mcpwatch.cli import logs
from mcpwatch.cli.launch import launch
from mcpwatch.cli.options import (
    Config,
    Database,
    FailOn,
    Listen,
    LogFormat,
    LogLevel,
    Name,
    ShardFlag,
    WebConfig,
)
from mcpwatch.model import UserError

app = typer.Typer()


@app.command()
def run(
    urls: Annotated[
        list[str] | None, Argument(metavar="URL", help="Servers to watch, besides the configuration's.")
    ] = None,
    config: Config = None,
    listen: Listen = None,
    database: Database = None,
    shard: ShardFlag = None,
    web_config: WebConfig = None,
    external_url: Annotated[
        str | None, Option("--web.external-url", metavar="URL", help="For links in alerts.")
    ] = None,
    log_level: Annotated[LogLevel, Option("--log.level")] = LogLevel.INFO,
    log_format: Annotated[LogFormat, Option("--log.format")] = LogFormat.LOGFMT,
) -> None:
    """Run the daemon."""
    from mcpwatch.cli import daemon

    logs.configure(log_level, log_format)
    flags = daemon.Flags(config, urls or (), listen, database, shard, web_config, external_url)
    launch(lambda: daemon.run(flags), own_signals=True)


@app.command()
def demo(
    listen: Listen = None,
    pace: Annotated[float, Option(min=0.2, metavar="SECONDS", help="The time between mishaps.")] = 8,
) -> None:
    """Run the daemon over a sample fleet in which things go wrong."""
    from mcpwatch.cli import daemon

    launch(lambda: daemon.demo(listen, pace), own_signals=True)


@app.command("check-config")
def check_config(
    file: Annotated[Path | None, Argument(metavar="FILE", help="The same as -c FILE.")] = None,
    config: Config = None,
    web_config: WebConfig = None,
    no_secrets: Annotated[
        bool, Option("--no-secrets", help="Do without secret files and variables, as in CI.")
    ] = False,
) -> None:
    """Validate a configuration, and read no server."""
    from mcpwatch.cli.check_config import check_config

    launch(lambda: check_config(file or config, web_config, not no_secrets))


@app.command()
def login(
    name: Name,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address to open.")] = False,
    config: Config = None,
    database: Database = None,
) -> None:
    """Log in to a server that has `login` set."""
    from mcpwatch.cli.login import login

    launch(lambda: login(name, config, database, browser=not no_browser))


@app.command()
def logout(name: Name, config: Config = None, database: Database = None) -> None:
    """Revoke a server's login, and delete it."""
    from mcpwatch.cli.login import logout

    launch(lambda: logout(name, config, database))


@app.command()
def rules(
    page_on: Annotated[FailOn, Option(help="The lowest level of drift that pages.")] = FailOn.WARNING,
    job: Annotated[str, Option(metavar="NAME", help="The scrape job's name.")] = "mcpwatch",
) -> None:
    """Print the Prometheus recording and alert rules."""
    if not re.fullmatch(r"[\w./-]+", job):
        raise UserError("--job: use letters, digits, and the signs _ . / -")
    text = (bundled("alerts") / "mcpwatch.rules.yml").read_text("utf-8").replace('job="mcpwatch"', f'job="{job}"')
    sys.stdout.write(text.replace("expr: vector(1)\n", "expr: vector(0)\n") if page_on is FailOn.CRITICAL else text)


@app.command()
def dashboards(folder: Annotated[Path, Argument(metavar="FOLDER", help="Made if it is missing.")]) -> None:
    """Write the Grafana dashboards into a folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in sorted((bundled("grafana") / "dashboards").glob("*.json")):
            (folder / source.name).write_bytes(source.read_bytes())
            print(folder / source.name)
    except OSError as error:
        raise UserError(f"{folder}: cannot write there: {error.strerror}") from None
