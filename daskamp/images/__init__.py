"""Grey and colour images as samples: cut them into patches, and denoise them."""

from daskamp.images.denoising import denoise
from daskamp.images.noise import noise_var
from daskamp.images.patching import patches

__all__ = ["denoise", "noise_var", "patches"]
