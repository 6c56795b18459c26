"""Shapes, meshes and their named parts, and quadrature on them. It knows nothing of equations."""
