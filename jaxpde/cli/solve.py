def solve() -> None:
    """Solve."""
