"""Benchmarks of `jp.solve`, against references that owe nothing to it."""
