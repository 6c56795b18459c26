"""Polynomials on boxes, and the fields that they make up."""
