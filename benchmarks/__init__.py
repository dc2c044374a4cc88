"""Benchmarks and validation studies; run one as ``python -m benchmarks.NAME``."""
