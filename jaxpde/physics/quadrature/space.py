"""Rules in three dimensions."""

from jaxpde.physics.domain import Domain


class Space:
    def __init__(self, domain: Domain) -> None:
        raise ValueError("Quadrature in three dimensions needs a domain that is an extrusion.")
