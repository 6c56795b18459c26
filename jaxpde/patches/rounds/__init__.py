"""One round after another: solve, estimate the error, refine."""
