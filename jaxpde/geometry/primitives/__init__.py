"""Edges and surfaces in plain numbers, from which shapes and quadrature rules are made."""
