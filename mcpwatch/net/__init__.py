"""Guarded HTTP: caps, TLS, robots.txt and the address check. The only importer of httpx."""

from mcpwatch.net.client import ByteBudget, Client, Network, Response, Url, parse_url, same_origin
from mcpwatch.net.proxy import proxy_for, proxy_variables
from mcpwatch.net.robots import Robots
