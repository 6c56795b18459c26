"""Rewrite the tables of docs/lein-pinn.md and experiments/lein/README.md from the published results."""

from experiments import pages

PAGES = pages.DOCS / "lein-pinn.md", pages.DOCS.parent / "experiments/lein/README.md"

if __name__ == "__main__":
    pages.main(__doc__, PAGES)
