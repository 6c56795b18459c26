"""Forecasts with inputs, intervals and long horizons, and beside APEBench's networks."""
