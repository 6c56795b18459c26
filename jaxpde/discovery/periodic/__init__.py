"""A law of periodic data, made fit to forecast by rolling it out from frame to frame.

`integrator` steps a sum of `terms`, `misfit` compares that with pairs of frames, `pruning` drops the terms
that it can do without, and `refinement` repeats those.
"""
