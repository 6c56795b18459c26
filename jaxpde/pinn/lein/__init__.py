"""LeIn-PINN: a start learned from easier members of a family, by MAML with gated layers."""
