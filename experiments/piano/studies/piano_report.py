"""Rewrite the tables of docs/piano.md and experiments/piano/README.md from the published results."""

from experiments import pages

PAGES = pages.DOCS / "piano.md", pages.DOCS.parent / "experiments/piano/README.md"

if __name__ == "__main__":
    pages.main(__doc__, PAGES)
