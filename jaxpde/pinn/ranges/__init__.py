"""A whole family by one network, which takes the ranges as further inputs."""
