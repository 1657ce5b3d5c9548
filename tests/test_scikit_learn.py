"""The estimators are scikit-learn's kind."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import planted
from daskamp import Calibration, DictionaryLearning

EXCEPTIONS = {"check_complex_data": "It wants complex data refused, and they are supported."}


class AnyWidth(Calibration):
    """The checks choose the number of features, which a real nominal fixes."""

    def _job(self, data, codes=None):
        nominal = np.eye(max([1, *np.shape(np.asarray(data))[1:2]]), 3) + 0.1
        return Calibration(**{**self.get_params(), "nominal": nominal})._job(data, codes)


@pytest.mark.filterwarnings("ignore::daskamp.ConvergenceWarning")
@parametrize_with_checks(
    [DictionaryLearning(3, max_iter=3), AnyWidth(None, max_iter=3)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_its_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::daskamp.ConvergenceWarning")
def test_a_search_finds_the_number_of_atoms_and_a_pipeline_uses_the_codes():
    problem = planted.dictionary(24, 30, 2, 3000, 30)
    data = pd.DataFrame(problem.data).add_prefix("sensor ")
    search = GridSearchCV(
        DictionaryLearning(1, method="streamed"), {"n_components": [15, 30]}, cv=2
    )
    assert search.fit(data).best_params_ == {"n_components": 30}
    steps = make_pipeline(DictionaryLearning(30), Ridge(1e-3)).set_output(transform="pandas")
    steps.fit(data, target := problem.codes[:, 0])
    assert pickle.loads(pickle.dumps(steps)).score(data, target) > 0.98
    assert steps[-1].feature_names_in_[1] == "dictionarylearning1"
    assert list(steps[0].feature_names_in_) == list(data)


@pytest.mark.filterwarnings("ignore::daskamp.ConvergenceWarning")
def test_a_calibration_in_a_search():
    problem = planted.calibration(24, 30, 2, 2000, 30, -10)
    search = GridSearchCV(clone(Calibration(problem.nominal.T)), {"nominal_var": [0, None]}, cv=2)
    assert search.fit(problem.data).best_params_ == {"nominal_var": None}
