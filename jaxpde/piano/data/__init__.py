"""From trajectories to training samples: checks, the split, pools, scaling and crops."""
