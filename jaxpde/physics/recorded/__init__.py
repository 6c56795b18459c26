"""A function as a JAX program, and what can be read from that without running it."""
