"""What the configuration must know of each type of source. How one is read is in `mcpwatch.sources`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from mcpwatch.model import OnChange, ServerMetrics


@dataclass(frozen=True, kw_only=True)
class SourceType:
    name: str
    location_key: Literal["url", "path"]
    default_url: str | None = None
    refresh: float = 300.0
    runs_commands: bool = False
    of_one_client: bool = False
    """A model is shown the tools of all of a file's servers together."""
    in_cluster: bool = False
    """It lists a Kubernetes cluster, and needs no `url` inside one."""
    public: bool = False
    """Strangers write its entries. They keep their own names, yield to every other name, and hold no secret of ours."""
    options: Mapping[str, object] = field(default_factory=dict)
    """These win over `defaults`, and yield to the source's own keys."""


_TYPES = (
    SourceType(
        name="registry",
        location_key="url",
        default_url="https://registry.modelcontextprotocol.io",
        refresh=3600.0,
        public=True,
        options={
            "interval": 3600,
            "max_backoff": 6 * 3600,
            "on_change": OnChange.FOLLOW,
            "server_metrics": ServerMetrics.NONE,
            "robots": True,
            "allow_private": False,
            "per_host": 4,
            "network": False,
            "sandbox_paths": [],
        },
    ),
    SourceType(name="client_config", location_key="path", runs_commands=True, of_one_client=True),
    SourceType(name="file_sd", location_key="path"),
    SourceType(name="http_sd", location_key="url", refresh=60.0),
    SourceType(name="url_list", location_key="path"),
    SourceType(name="kubernetes", location_key="url", refresh=30.0, in_cluster=True),
)
SOURCE_TYPES = {kind.name: kind for kind in _TYPES}
