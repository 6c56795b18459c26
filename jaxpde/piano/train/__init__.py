"""PIANO's two stages, `contrastive` and then `pushforward`, and the adaptation of a trained model."""
