"""An equation found from periodic data, which then forecasts by being integrated.

`terms` lists what it may hold, `discovery` chooses among that, `misfit` compares it with pairs of frames,
`integrator` steps it, and `law` fits its open coefficients to a history and forecasts.
"""
