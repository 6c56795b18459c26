"""What the LeIn-PINN experiments share."""
