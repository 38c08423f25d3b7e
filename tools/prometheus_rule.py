"""Writes the alert rules as a PrometheusRule: kustomize cannot wrap a file in one."""

import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
_HEAD = """\
# Generated from alerts/mcpwatch.rules.yml by `make generate`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mcpwatch
spec:
"""


def generated() -> dict[Path, str]:
    rules = (ROOT / "alerts" / "mcpwatch.rules.yml").read_text()
    return {ROOT / "deploy" / "kubernetes" / "prometheusrule.yaml": _HEAD + textwrap.indent(rules, "  ")}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
