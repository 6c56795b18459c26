from jaxpde.piano.train.validation import Validation

__all__ = ["Validation"]
