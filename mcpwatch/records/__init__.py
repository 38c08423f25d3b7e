"""The files that users keep: pins, exports and saved tool lists."""

from mcpwatch.records.export import Exported, read_export
from mcpwatch.records.pins import Pin, read_pins, write_pins
from mcpwatch.records.saved import read_saved
