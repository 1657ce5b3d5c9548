"""Priors: what is believed about an entry of X before the data are seen."""

from daskamp.priors.base import Prior
from daskamp.priors.bernoulli_gaussian import BernoulliGaussian, Gaussian
from daskamp.priors.mixture import GaussianMixture

__all__ = ["BernoulliGaussian", "Gaussian", "GaussianMixture", "Prior"]
