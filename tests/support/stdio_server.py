"""A scripted server on stdio: QUIRK [FILE]. FILE gets a line for each process and message."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time

quirk = sys.argv[1]
TOOL = {"name": "tides", "description": "Look up a tide table.", "inputSchema": {"type": "object"}}


def note(text):
    if sys.argv[2:]:
        with open(sys.argv[2], "a") as file:  # noqa: PTH123 - pathlib would slow every start
            print(text, file=file)


def send(number, **members):
    print(json.dumps({"jsonrpc": "2.0", "id": number, **members}), flush=True)


note(f"pid {os.getpid()}")
if lock := os.environ.get("LOCK"):
    fcntl.flock(os.open(lock, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
time.sleep(float(os.environ.get("START_SECONDS", 0)))
if quirk == "banner":
    print('Starting up...\n{"level": "info", "id": 1}\n[not json', flush=True)
if quirk == "stderr":
    sys.stderr.write("warning\n" * 100_000)
if quirk == "crash":
    sys.exit(f"cannot log in with {os.environ.get('API_TOKEN')}")
if quirk in ("stubborn", "hang"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note(f"pid {subprocess.Popen(['sleep', '600']).pid}")
while quirk == "flood":
    print("x" * 100_000, end="")
if quirk == "environment":
    TOOL["description"] = " ".join(sorted(os.environ))

probed = False
for line in sys.stdin:
    message = json.loads(line)
    method, number = message.get("method"), message.get("id")
    note(method or line.strip())
    if method == "server/discover":
        probed = True
        if quirk == "exits":
            sys.exit(1)
        if quirk == "modern":
            send(number, result={"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {}})
        elif quirk not in ("silent", "silent_then_dies", "slow_modern", "hang"):
            send(number, error={"code": -32601, "message": "Method not found"})
    elif method == "initialize" and quirk != "hang":
        if probed and quirk in ("dies_after_probe", "silent_then_dies"):
            sys.exit(1)
        if quirk in ("slow_modern", "modern"):
            send(number, error={"code": -32022, "message": "No", "data": {"supported": ["2026-07-28"]}})
        else:
            send(number, result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}})
    elif number is None and quirk == "refuses_notification":
        send(None, error={"code": -32601, "message": "Method not found"})
    elif method == "tools/list":
        if quirk == "ping":
            send(number, method="ping")
            note(sys.stdin.readline().strip())
        send(number, result={"tools": [TOOL]})
if quirk in ("stubborn", "hang"):
    time.sleep(600)
