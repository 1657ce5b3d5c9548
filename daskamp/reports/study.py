"""A fit, any data, and the measurements that the verdict and the plots share."""

import os
from functools import cached_property
from typing import Any

from daskamp.errors import InputError
from daskamp.estimators.calibration import Calibration
from daskamp.estimators.dictionary_learning import DictionaryLearning
from daskamp.estimators.loading import load
from daskamp.estimators.matrix_completion import MatrixCompletion
from daskamp.estimators.recovery import Recovery
from daskamp.reports.atoms import Atoms
from daskamp.reports.factors import EntryResiduals, Factors
from daskamp.reports.residuals import MOST_DICTIONARY_ENTRIES, Residuals
from daskamp.reports.signals import Signals
from daskamp.storage.observations import Observations
from daskamp.storage.samples import Samples
from daskamp.storage.sources import Cutting

_KINDS = {
    "dictionary": DictionaryLearning,
    "calibration": Calibration,
    "recovery": Recovery,
    "completion": MatrixCompletion,
}
WITH_ATOMS = ("dictionary", "calibration")


class Study:
    """Each measurement is made when it is first needed, and once."""

    def __init__(
        self, model: Any, data: Any = None, columns: Any = None, cutting: Cutting | None = None
    ) -> None:
        self.model = load(model) if isinstance(model, str | os.PathLike) else model
        self.data, self._columns, self._cutting = data, columns, cutting or Cutting()
        kinds = [name for name, kind in _KINDS.items() if isinstance(self.model, kind)]
        if not kinds:
            raise InputError(
                "A report is of a DictionaryLearning, Calibration, MatrixCompletion or Recovery, "
                f"or of the path of its store, not of a {type(model).__name__}."
            )
        self.kind = kinds[0]
        self.noun = "atom" if self.kind == "dictionary" else "column"
        if self.kind != "recovery" and not hasattr(self.model, "stop_reason_"):
            raise InputError(f"This {type(model).__name__} has not been fitted: call fit first.")
        if columns and self.kind != "completion":
            raise InputError(f"columns are for a completion, not for a {self.kind}.")

    @classmethod
    def of(cls, model: Any, data: Any = None, kinds: tuple[str, ...] = (*_KINDS,)) -> "Study":
        study = model if isinstance(model, Study) else cls(model, data)
        if study.kind not in kinds:
            raise InputError(f"This plot is of a {' or a '.join(kinds)}, not of a {study.kind}.")
        return study

    @cached_property
    def residuals(self) -> Any:
        """None without data, or without a Φ that can be loaded to code them."""
        if self.data is None or self.kind == "recovery":
            return None
        if self.kind == "completion":
            entries = Observations(self.data, self._columns, self._cutting.decimal)
            return EntryResiduals(self.model, entries)
        if self.model.components_.size > MOST_DICTIONARY_ENTRIES:
            return None
        return Residuals(self.model, self._samples())

    def _samples(self) -> Samples:
        """Cut as was asked, or else laid out as those that were fitted."""
        cut = self._cutting != Cutting()
        return self.model._samples(Samples.open(self.data, self._cutting) if cut else self.data)

    @cached_property
    def atoms(self) -> Atoms:
        return Atoms(self.model, self.residuals and self.residuals.use)

    @cached_property
    def signals(self) -> Signals:
        return Signals(self.model)

    @cached_property
    def factors(self) -> Factors:
        return Factors(self.model)
