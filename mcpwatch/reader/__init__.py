"""Reading one server, over each transport."""

from mcpwatch.reader.reader import Reader
