"""Steady maps from one field to another, learned by the backbones and the loop that `fit` has."""
