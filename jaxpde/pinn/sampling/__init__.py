"""Rules that move the training points to where the residual is large."""
