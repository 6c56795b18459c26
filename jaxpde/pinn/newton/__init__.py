"""The default method: Gauss-Newton in rounds, on a network that grows."""
