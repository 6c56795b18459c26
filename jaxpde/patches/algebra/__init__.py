"""Solving the linearised rows: patch by patch, then across the faces between patches."""
