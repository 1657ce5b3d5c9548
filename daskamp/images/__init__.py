"""Grey and colour images as samples: cut them into patches, denoise them, and fill their gaps."""

from daskamp.images.denoising import denoise
from daskamp.images.inpainting import inpaint
from daskamp.images.noise import noise_var
from daskamp.images.patching import patches

__all__ = ["denoise", "inpaint", "noise_var", "patches"]
