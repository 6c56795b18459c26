"""Finding unknown coefficients from readings, and from conditions that the fields do not need."""
