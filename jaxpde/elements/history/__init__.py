"""The fields at all times, as a march leaves them."""
