"""Races against other libraries, and their tables. `python -m benchmarks` runs them."""
