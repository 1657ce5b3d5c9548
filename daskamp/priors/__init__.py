"""Priors: what is believed about an entry of X before the data are seen."""

from daskamp.priors.alphabet import Alphabet
from daskamp.priors.base import Prior
from daskamp.priors.bernoulli_gaussian import BernoulliGaussian, Gaussian
from daskamp.priors.laplace import Laplace
from daskamp.priors.mixture import GaussianMixture
from daskamp.priors.non_negative import NonNegative
from daskamp.priors.structured import Chain, Groups, Tree

__all__ = [
    "Alphabet",
    "BernoulliGaussian",
    "Chain",
    "Gaussian",
    "GaussianMixture",
    "Groups",
    "Laplace",
    "NonNegative",
    "Prior",
    "Tree",
]
