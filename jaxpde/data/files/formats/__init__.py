"""Each kind of file as its raw variables and attributes. Nothing is unpickled or run."""
