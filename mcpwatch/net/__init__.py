"""Guarded HTTP: caps, TLS, credentials and the address check. The only importer of httpx."""

from mcpwatch.net.client import Budget, Client, Network, Response, Url, parse_url, same_origin
from mcpwatch.net.credentials import Credentials, Tokens
from mcpwatch.net.fetch import Fetcher, fetching
from mcpwatch.net.robots import Robots
