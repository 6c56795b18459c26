"""Adam, L-BFGS and the published baselines."""
