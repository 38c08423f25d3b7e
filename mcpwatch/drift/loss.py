"""A drift state whose surfaces were lost with the database. No change may pass for the baseline because of that."""

from mcpwatch.drift.update import DriftUpdate
from mcpwatch.model import DriftState, Level, Listing, Snapshot, Surface, matters

_STAND_IN = {"name": "(definitions lost with the database)", "inputSchema": {"type": "object"}}
"""A tool that shows as removed, so that critical drift stays critical although its cause can no longer be shown."""


def without_surfaces(state: DriftState, listing: Listing, now: float) -> DriftUpdate:
    """The baseline is empty until the server is read as it was approved. Any other read shows all its tools as new."""
    update = DriftUpdate(
        DriftState(revision=state.revision, maintenance_until=state.maintenance_until), {}, listing, now
    )
    if state.baseline:
        drifted = matters(state.level)
        update.set(
            baseline=Snapshot(update.keep(Surface((_STAND_IN,) if state.level is Level.CRITICAL else ())), None, now),
            lost_baseline=None if drifted else state.as_read or state.lost_baseline,
            level=state.level if drifted else None,
            gist=state.gist if drifted else None,
        )
    return update
