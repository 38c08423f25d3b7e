"""SQLite and its migrations. The only importer of aiosqlite."""

from sqlite3 import Error as StoreError

from mcpwatch.store.database import Database, SurfaceGone, open_database
from mcpwatch.store.files import backup, daemon_is_running, explained
from mcpwatch.store.store import Store, Write, open_store
