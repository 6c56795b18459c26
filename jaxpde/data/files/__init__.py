"""From files to xarray data sets, and from those to one variable or several."""
