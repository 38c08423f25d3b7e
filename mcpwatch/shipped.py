"""The alert rules, runbook and dashboards that ship with the package."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    return inside if (inside := package / "bundled" / folder).is_dir() else package.parent / folder
