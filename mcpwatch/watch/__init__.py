"""The schedule, the states of servers, and the loop that ties reads to the store."""

from mcpwatch.watch.census import Standing, standing_of
from mcpwatch.watch.fleet import Clock, Entry, Fleet
from mcpwatch.watch.service import Service, Wiring
from mcpwatch.watch.sharding import Shard
