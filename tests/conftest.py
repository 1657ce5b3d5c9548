import numpy as np
import pytest
import zarr

from benchmarks import planted
from daskamp import DictionaryLearning
from daskamp.engine.cluster import local_cluster


@pytest.fixture(scope="session")
def problem():
    """Features, atoms and samples all differ, so that a stray transpose fails."""
    return planted.dictionary(40, 56, 4, 6000, 30)


@pytest.fixture(scope="session")
def model(problem):
    return DictionaryLearning(56).fit(problem.data)


@pytest.fixture(scope="session", params=["streamed", "effects"])
def either_model(request, problem):
    return DictionaryLearning(56, method=request.param).fit(problem.data)


@pytest.fixture
def store(problem, tmp_path):
    zarr.create_array(tmp_path / "data.zarr", data=problem.data, chunks=(700, 16))
    return tmp_path / "data.zarr"


@pytest.fixture(scope="module")
def client():
    with local_cluster(workers=2) as client:
        yield client


@pytest.fixture
def rng():
    return np.random.default_rng(20270103)
