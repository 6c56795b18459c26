"""From a problem to the boxes that cover its domain."""
