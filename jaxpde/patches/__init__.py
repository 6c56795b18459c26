"""Solve a PDE with many small polynomial patches. `jp.solve` is its door."""
