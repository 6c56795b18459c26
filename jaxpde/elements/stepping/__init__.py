"""The method of lines: Radau's steps through time, on a mesh that follows the fields."""
