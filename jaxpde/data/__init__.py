"""Trajectories, observations and the readers of their files."""
