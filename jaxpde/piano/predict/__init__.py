"""What a model adds to its forecaster: checks of a history, tiles, novelty and scores."""
