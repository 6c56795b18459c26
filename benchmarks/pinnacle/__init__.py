"""PINNacle (Hao et al., arXiv 2306.08827), the field's benchmark, with its cases stated as a user would."""
