"""One step in time on one mesh: the equations of its stages, their solution, and what they show."""
