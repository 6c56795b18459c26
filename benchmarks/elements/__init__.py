"""The elements on engineering problems, on random ones, at scale, and beside other libraries."""
