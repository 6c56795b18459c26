"""Where a mesh must be finer: for what the terms hold, and for the error that a solve leaves."""
