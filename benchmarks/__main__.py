import importlib
import os
import platform
import ssl
import sys

import typer

NAMES = (
    "cpu",
    "gate",
    "scale",
    "command",
    "large",
    "scrape",
    "pages",
    "hanging",
    "diffs",
    "snapshot",
    "crashes",
    "soak",
    "replay",
    "month",
)

if not sys.argv[1:] or sys.argv[1] not in NAMES:
    sys.exit(f"usage: python -m benchmarks {'|'.join(NAMES)} [--help]")
print(f"Python {platform.python_version()}, {ssl.OPENSSL_VERSION}, {os.cpu_count()} cores", flush=True)
typer.run(importlib.import_module(f"benchmarks.{sys.argv.pop(1)}").main)
