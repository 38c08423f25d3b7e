"""A Prometheus exporter and health monitor for MCP servers.

Every module is private: the stable interface is the one in docs/stability.md.
"""

__version__ = "0.1.0"
