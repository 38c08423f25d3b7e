"""Protocol revisions. They are dates, so they compare correctly as strings."""

MODERN_VERSION = "2026-07-28"
LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
ALL_VERSIONS = (MODERN_VERSION, *LEGACY_VERSIONS)

_SINCE = {
    "annotations": "2025-03-26",
    "title": "2025-06-18",
    "_meta": "2025-06-18",
    "outputSchema": "2025-06-18",
    "icons": "2025-11-25",
    "x-mcp-header": MODERN_VERSION,
}


def lacks(version: str, member: str) -> bool:
    """Whether `member` of a definition is one that only other revisions have."""
    if member == "execution":
        return version != "2025-11-25"
    return version < _SINCE.get(member, "")
