"""Products with Φ, and fast transforms to build it from."""

from daskamp.operators.dense import Dense, Operator, rotated
from daskamp.operators.transforms import DCT, Fourier, Hadamard, Wavelet

__all__ = ["DCT", "Dense", "Fourier", "Hadamard", "Operator", "Wavelet", "rotated"]
