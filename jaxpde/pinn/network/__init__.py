"""The network as an ansatz: its scales, its first weights, and its growth."""
