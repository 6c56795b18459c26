"""The training loop and the stored formats. Nothing here knows about PDEs."""
