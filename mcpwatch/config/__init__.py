"""Files to validated values."""

from mcpwatch.config.load import Config, Peer, Place, Source, load_config, load_for, load_paths
from mcpwatch.config.servers import build_server, with_credentials
