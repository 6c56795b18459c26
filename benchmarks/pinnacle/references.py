"""Make again the stored references of PINNacle, each at two resolutions to measure its own error.

It needs the extra `wake`, for NGSolve, and JAXPDE_REFERENCE_DATA.
"""

from functools import partial

from benchmarks.pinnacle import elements, spectral
from benchmarks.pinnacle.given import SAMPLES
from benchmarks.solving import references

_BY_ELEMENTS = "classic", "boltzmann", "poisson_3d", "holes", "cavity", "step", "channel"
_BY_SPECTRA = "burgers_2d", "varying_heat", "long_heat", "two_speeds", "gray_scott", "kuramoto"
MAKERS = {
    **{name: getattr(elements, name) for name in _BY_ELEMENTS},
    **{name: getattr(spectral, name) for name in _BY_SPECTRA},
    "materials": partial(spectral.materials, divergence=False),
    "materials_div": partial(spectral.materials, divergence=True),
}

if __name__ == "__main__":
    references.main(__doc__, MAKERS, SAMPLES)
