"""The files in which MCP clients list their servers."""

import os
from dataclasses import replace
from pathlib import Path

from mcpwatch.sources.clients.entries import Permissions, item_of
from mcpwatch.sources.clients.layouts import entries_in
from mcpwatch.sources.files import FileSource
from mcpwatch.sources.items import Item


class ClientConfig(FileSource):
    def parse(self, text: str, path: Path) -> list[Item]:
        may = Permissions(self.config.allow_commands, self.config.runs_helpers)
        items = [item_of(entry, os.environ, may) for entry in entries_in(text, path.absolute(), str(path))]
        return items if self.config.access.login else [replace(item, login=None) for item in items]
