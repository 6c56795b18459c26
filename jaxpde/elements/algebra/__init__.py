"""From the weak form to vectors and sparse matrices, and their solution."""
