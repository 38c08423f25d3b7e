"""Running the shipped rules in `promtool test rules`."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.base import ROOT, program

RULES = ROOT / "alerts" / "mcpwatch.rules.yml"


def series_name(name, **labels):
    pairs = {"job": "mcpwatch", "instance": "a", **labels}
    return (
        name + "{" + ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in pairs.items()) + "}"
    )


def run(series, step, expressions=(), alerts=(), rules=RULES):
    """promtool's complaints, or "" if it has none."""
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {
        "interval": f"{step}s",
        "input_series": inputs,
        "promql_expr_test": list(expressions),
        "alert_rule_test": list(alerts),
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "test.yml")).write_text(
            json.dumps({"rule_files": [str(rules)], "evaluation_interval": f"{step}s", "tests": [test]})
        )
        done = subprocess.run([program("promtool"), "test", "rules", path], capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def evaluate(series, step, queries, alerts):
    """What the queries and alerts give at their times. promtool tells only when told to expect something else."""
    wrong = [{"labels": "nothing", "value": 0}]
    output = run(
        series,
        step,
        [{"expr": query, "eval_time": f"{at:.0f}s", "exp_samples": wrong} for query, at in queries],
        [{"alertname": name, "eval_time": f"{at:.0f}s"} for name, at in alerts],
    )
    found = re.findall(r'exp: \{__name__="nothing"\}.*\n\s*got: (.*)', output)
    assert len(found) == len(queries), output
    samples = [re.findall(r"\{(.*?)\} ([-+.0-9E]+)", line) for line in found]
    return [
        [(dict(re.findall(r'(\w+)="(.*?)"', labels)), float(value)) for labels, value in answer] for answer in samples
    ], output
