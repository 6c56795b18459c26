"""From the user's residuals to a weak form at one point."""
