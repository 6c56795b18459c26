"""How rounds are strung together: continuation, marching in time, and the search for unknowns."""
