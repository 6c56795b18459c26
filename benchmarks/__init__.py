"""Speed and accuracy measurements: `python -m benchmarks`."""
