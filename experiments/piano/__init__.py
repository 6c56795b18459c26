"""What the PIANO experiments share."""
