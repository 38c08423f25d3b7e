"""`mcpwatch-sample modern|legacy`: a sample server on stdio."""

import json
import sys

from mcpwatch.demo.sample import Sample, tools_about

_SAMPLES = {"modern": Sample(tools_about("note")), "legacy": Sample(tools_about("ticket"), "2025-06-18")}


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in _SAMPLES:
        print("usage: mcpwatch-sample modern|legacy", file=sys.stderr)
        sys.exit(2)
    for line in sys.stdin:
        try:
            response = _SAMPLES[sys.argv[1]].answer(json.loads(line))[1]
        except (ValueError, TypeError, AttributeError):
            response = {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Not a JSON-RPC message"}}
        if response:
            print(json.dumps(response), flush=True)
