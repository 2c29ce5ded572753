"""Human rating studies: their design, their store and their analysis."""
