from experiments.timing import training

__all__ = ["training"]
