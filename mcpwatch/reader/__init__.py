"""Reading one server, over each transport."""

from mcpwatch.reader.checks import Calls
from mcpwatch.reader.reader import Reader
from mcpwatch.reader.stdio import FORCED_STOP
