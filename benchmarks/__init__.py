"""Measurements, run with `python -m benchmarks NAME`. See docs/performance.md."""
