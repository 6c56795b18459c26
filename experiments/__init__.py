"""The papers' experiments, in a folder for each: `python -m experiments.NAME`."""

from pathlib import Path

# The files in these folders are the commands. Python finds each as `experiments.NAME`.
COMMANDS = [
    Path(__file__).parent / name for name in ("lein/studies", "piano/studies", "piano/default_recipe")
]
__path__ += map(str, COMMANDS)
