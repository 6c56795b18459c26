"""Rewrite the tables of docs/lein-pinn.md, and redraw its figures, from the published result files."""

from experiments import pages

PAGE = pages.DOCS / "lein-pinn.md"

if __name__ == "__main__":
    pages.main(__doc__, PAGE)
