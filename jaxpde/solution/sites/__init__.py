"""The parts of a domain or of its edges that a quantity is asked for."""

from jaxpde.solution.sites.choosing import On, edges_named, sections, sites
from jaxpde.solution.sites.site import Site

__all__ = ["On", "Site", "edges_named", "sections", "sites"]
