"""Moving and comparing the record."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mcpwatch.cli.launch import launch
from mcpwatch.cli.options import AsJson, Config, Database, ShardFlag, SomeNames

app = typer.Typer()

Key = Annotated[Path | None, Option(metavar="FILE", help="The public key that the record must be signed with.")]


@app.command()
def compare(
    record: Annotated[
        str, Argument(metavar="RECORD", help="A file, a folder, a URL, or the name of a configured peer.")
    ],
    server: Annotated[str | None, Option(metavar="NAME", help="Only this server of ours.")] = None,
    key: Key = None,
    show_all: Annotated[bool, Option("--all", help="List every server, not the first 50 of each verdict.")] = False,
    config: Config = None,
    database: Database = None,
    as_json: AsJson = False,
) -> None:
    """Hold our record against another observer's, and explain each difference."""
    from mcpwatch.cli.compare import DatabaseOptions, compare

    launch(lambda: compare(DatabaseOptions(config, database), record, server, key, show_all, as_json))


@app.command()
def export(
    target: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Gzipped if it ends in .gz. Default: standard output."),
    ] = None,
    sign: Annotated[Path | None, Option(metavar="KEY.pem", help="Sign it with this Ed25519 private key.")] = None,
    config: Config = None,
    database: Database = None,
    _: Annotated[bool, Option("--json", hidden=True)] = False,
) -> None:
    """Write our record as JSON Lines."""
    from mcpwatch.cli import transfer

    launch(lambda: transfer.export(transfer.DatabaseOptions(config, database), target, sign))


@app.command()
def verify(
    file: Annotated[Path, Argument(metavar="FILE", help="An export, which may be gzipped.")],
    key: Annotated[Path, Option(metavar="PUBLIC.pem", help="The signer's public key.")],
) -> None:
    """Exit 0 for a whole export that a key has signed, and 1 otherwise."""
    from mcpwatch.cli import transfer

    launch(lambda: transfer.verify(file, key))


@app.command("import")
def import_(
    file: Annotated[Path, Argument(metavar="FILE", help="An export, which may be gzipped.")],
    shard: ShardFlag = None,
    key: Key = None,
    config: Config = None,
    database: Database = None,
    as_json: AsJson = False,
) -> None:
    """Take over the baselines in another instance's export."""
    from mcpwatch.cli import transfer

    launch(lambda: transfer.import_(transfer.DatabaseOptions(config, database), file, shard, key, as_json))


@app.command()
def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The copy to make.")],
    config: Config = None,
    database: Database = None,
) -> None:
    """Copy the database, also while the daemon runs."""
    from mcpwatch.cli import transfer

    launch(lambda: transfer.backup(transfer.DatabaseOptions(config, database), file))


@app.command()
def forget(names: SomeNames, config: Config = None, database: Database = None, as_json: AsJson = False) -> None:
    """Delete servers that have left the watchlist, with their baselines and history."""
    from mcpwatch.cli import audit

    launch(lambda: audit.forget(audit.DatabaseOptions(config, database), names, as_json))
