"""What every method on a mesh shares: Newton's method, refinement, marching, fits to readings, the adjoint.

A method implements `discretisation.py` and `scheme.py`, and `solving.solve` runs it.
"""
