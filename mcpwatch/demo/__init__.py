"""Sample servers: two over stdio for the example configuration, and a fleet over HTTP for `mcpwatch demo`."""
