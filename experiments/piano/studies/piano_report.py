"""Rewrite the tables of docs/piano.md, and redraw its figures, from the published result files."""

from experiments import pages

PAGE = pages.DOCS / "piano.md"

if __name__ == "__main__":
    pages.main(__doc__, PAGE)
