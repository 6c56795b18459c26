"""Fourier modes in space and exponential steps in time, for periodic boxes.

`system` reads a residual as an evolution, `rates` evaluates that on a `grid`, and `etdrk` steps it. `stepper`
chooses the grid and the steps, for one problem in `scheme` and for many at once in `batches`.
"""
