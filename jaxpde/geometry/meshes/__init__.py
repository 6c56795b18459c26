"""Domains that are given by cells or by facets."""
