"""Whether a fitted network can be trusted: its residuals, its uniqueness and its error."""
