"""The natural sizes of a problem's fields and residuals, which let any units be used."""
