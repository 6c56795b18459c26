"""From boxes to the rows of a least-squares problem, and their weights."""
