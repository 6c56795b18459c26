"""What is worked out over sites: integrals, peaks, their errors, and files for ParaView."""
