"""Runs each target under atheris for a bounded time, one process after another."""

import argparse
import importlib
import re
import subprocess
import sys
from pathlib import Path

from fuzz import TARGETS

ROOT = Path(__file__).parent.parent
WORK = ROOT / ".fuzz"
_LONGEST_INPUT = 1024
_HANG_SECONDS = 10


def fuzz_here(name: str, seconds: int) -> None:
    """Never returns: libFuzzer ends the process."""
    import atheris

    # atheris adds its coverage probes on import, and the package has imported the parsers already.
    for module in [module for module in sys.modules if module.partition(".")[0] in ("fuzz", "mcpwatch")]:
        del sys.modules[module]
    with atheris.instrument_imports(include=["fuzz", "mcpwatch"]):
        target = importlib.import_module("fuzz").TARGETS[name]
    corpus = WORK / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = {
        "max_total_time": seconds,
        "max_len": _LONGEST_INPUT,
        "timeout": _HANG_SECONDS,
        "artifact_prefix": f"{WORK / name}/",
        "print_final_stats": 1,
    }
    atheris.Setup([sys.argv[0], str(corpus), *(f"-{key}={value}" for key, value in options.items())], target.check)
    atheris.Fuzz()


def fuzz_in_child(name: str, seconds: int) -> bool:
    """Whether the target ran and found nothing."""
    log = WORK / name / "log"
    log.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "fuzz", "--here", "--for", str(seconds), name]
    with log.open("wb") as file:
        status = subprocess.run(command, cwd=ROOT, stdout=file, stderr=subprocess.STDOUT).returncode
    text = log.read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", text)
    print(f"{name}: {int(runs[1]) if runs else 0:,} runs, {f'FAILED, see {log}' if status else 'no finding'}")
    if saved := re.search(r"Test unit written to (.+)", text):
        print(f"  To repeat it: python -m fuzz {name} --replay {saved[1]}")
    sys.stdout.flush()
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)} (default: all)")
    parser.add_argument("--for", dest="seconds", type=int, default=60, help="seconds for each target (default: 60)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved input, without atheris")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.targets or list(TARGETS)
    if unknown := [name for name in names if name not in TARGETS]:
        parser.error(f"there is no target {unknown[0]}. Choose from {', '.join(TARGETS)}")
    if options.seconds < 1:  # To libFuzzer, 0 means for ever.
        parser.error("--for must be at least 1")
    if options.replay:
        for name in names:
            TARGETS[name].check(options.replay.read_bytes())
        return 0
    if options.here:
        fuzz_here(names[0], options.seconds)
    passed = [fuzz_in_child(name, options.seconds) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
