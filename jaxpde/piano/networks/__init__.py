"""The encoders and the operator, and the `Forecaster` that joins them."""
