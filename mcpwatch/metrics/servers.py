"""The series of each server, written straight to text: prometheus-client would take seconds for 30,000."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from mcpwatch.model import Health, Level, Server, ServerMetrics, State, Track
from mcpwatch.watch import Fleet, Standing

Row = tuple[str, Standing, Health, Track]
# Kept by column: a tuple for each server would set off full garbage collections, which cost more than the scrape.
Columns = tuple[list[str], list[Standing], list[Health], list[Track]]

_CHUNK = 2000
_UP = {State.UP: 1, State.STALE: 1, State.SUSPECT: 0, State.LOST: 0, State.DOWN: 0}


def _escape(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").encode("utf-8", "replace").decode()


def _labels(server: Server) -> str:
    return ",".join(
        f'{name}="{_escape(value)}"'
        for name, value in (("group", server.group), ("server", server.name), *server.labels)
    )


def snapshot(fleet: Fleet) -> Columns:
    """Taken at once after `Fleet.census`, so that a scrape agrees with itself however long it takes to send."""
    labels, standings, healths, tracks = [], [], [], []
    for entry in fleet.entries.values():
        mode = entry.server.settings.server_metrics
        if mode is not ServerMetrics.NONE:
            standing = entry.standing or fleet.standing(entry)
            if mode is ServerMetrics.ALL or standing.drift or standing.state is not State.UP:
                entry.series = entry.series or _labels(entry.server)
                labels.append(entry.series)
                standings.append(standing)
                healths.append(entry.health)
                tracks.append(entry.track)
    return labels, standings, healths, tracks


def _drift(name: str, rows: Iterable[Row]) -> list[str]:
    endings: dict[Standing, list[str]] = {}
    lines = []
    for labels, standing, _, _ in rows:
        if standing not in endings:
            endings[standing] = [
                f',level="{level}",on_change="{standing.on_change}"}} {int(level is standing.drift)}\n'
                for level in Level
            ]
        info, warning, critical = endings[standing]
        lines.append(f"{name}{{{labels}{info}{name}{{{labels}{warning}{name}{{{labels}{critical}")
    return lines


def _info(name: str, rows: Iterable[Row]) -> list[str]:
    endings: dict[tuple[object, ...], str] = {}
    lines = []
    for labels, standing, health, _ in rows:
        if health.capture:
            if (key := (health.capture.transport, standing.era, standing.version, standing.fallback)) not in endings:
                endings[key] = ',transport="{}",era="{}",version="{}",fallback="{}"}} 1\n'.format(
                    *key[:3], key[3] or "none"
                )
            lines.append(f"{name}{{{labels}{endings[key]}")
    return lines


# In each row: its labels, standing, health and track.
_FAMILIES: dict[str, tuple[str, Callable[[str, Iterable[Row]], list[str]]]] = {
    "up": (
        "1 if the latest read was complete. Absent while the server is pending or skipped.",
        lambda n, rows: [f"{n}{{{k}}} {_UP[s.state]}\n" for k, s, _, _ in rows if s.state in _UP],
    ),
    "state": (
        "1, for the server's present state.",
        lambda n, rows: [f'{n}{{{k},state="{s.state!s}"}} 1\n' for k, s, _, _ in rows],
    ),
    "failure": (
        "1 while the latest read is a failure.",
        lambda n, rows: [f'{n}{{{k},reason="{s.reason}"}} 1\n' for k, s, _, _ in rows if s.reason],
    ),
    "drift": ("1 for the level of the worst drift, 0 for the other two.", _drift),
    "drift_revision": (
        "Rises when a change is worth a new notification. Present while there is drift.",
        lambda n, rows: [f"{n}{{{k}}} {t.revision}\n" for k, s, _, t in rows if s.drift],
    ),
    "info": ("How the latest complete read was made.", _info),
    "tools": (
        "Tools in the latest complete read.",
        lambda n, rows: [f"{n}{{{k}}} {t.tools}\n" for k, _, _, t in rows if t.current],
    ),
    "definition_bytes": (
        "Size of those tools as compact JSON.",
        lambda n, rows: [f"{n}{{{k}}} {t.definition_bytes}\n" for k, _, _, t in rows if t.current],
    ),
    "read_duration_seconds": (
        "Time that the latest complete read took.",
        lambda n, rows: [f"{n}{{{k}}} {h.duration:.4f}\n" for k, _, h, _ in rows if h.duration is not None],
    ),
    "last_success_timestamp_seconds": (
        "When the latest complete read ended.",
        lambda n, rows: [f"{n}{{{k}}} {h.last_success:.3f}\n" for k, _, h, _ in rows if h.last_success],
    ),
    "last_change_timestamp_seconds": (
        "When a read last differed from the one before. Absent if none has.",
        lambda n, rows: [f"{n}{{{k}}} {t.changed_at:.3f}\n" for k, _, _, t in rows if t.changed_at],
    ),
    "last_downgrade_timestamp_seconds": (
        "When the server last moved to an older protocol version. Absent if it has not.",
        lambda n, rows: [f"{n}{{{k}}} {t.downgraded_at:.3f}\n" for k, _, _, t in rows if t.downgraded_at],
    ),
    "tls_expiry_timestamp_seconds": (
        "When the server's certificate expires.",
        lambda n, rows: [f"{n}{{{k}}} {int(h.tls_expiry)}\n" for k, _, h, _ in rows if h.tls_expiry],
    ),
}


def server_text(columns: Columns) -> Iterator[bytes]:
    for suffix, (text, write) in _FAMILIES.items():
        name = f"mcpwatch_server_{suffix}"
        yield f"# HELP {name} {text}\n# TYPE {name} gauge\n".encode()
        rows = zip(*columns, strict=True)
        for _ in range(0, len(columns[0]), _CHUNK):
            yield "".join(write(name, itertools.islice(rows, _CHUNK))).encode()
