"""From trajectories to a law.

`samples` reads the data, `weak` integrates the `terms` against test functions, `selection` chooses among
them, `regression` fits and judges that choice, and `search` makes a `law` of it. `periodic/` refines a law by
rolling it out, for a forecaster.
"""
