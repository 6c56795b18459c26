"""Domains, problems, conditions and derivatives. Nothing here trains."""
