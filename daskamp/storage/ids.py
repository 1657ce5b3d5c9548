"""The ids of rows and columns: all whole numbers or all text, and kept as they were given."""

from typing import Any

import numpy as np
import pandas as pd

from daskamp.arrays import Array
from daskamp.errors import InputError

_PLAIN_NUMBER = r"(0|-?[1-9][0-9]{0,17})([.,]0)?"  # 7 or 7.0; but 007 is text


def checked(ids: Any, side: str, hint: str = "") -> Array:
    """A vector of ids as int64, or as objects that are all `str`."""
    values = np.asarray(ids)
    if values.dtype.kind in "UT":
        return values.astype(object)
    kind = pd.api.types.infer_dtype(values, skipna=False)
    if kind == "string" and not pd.isna(values).any():
        return values
    if not len(values):
        return np.empty(0, np.int64)
    if kind in ("integer", "floating", "mixed-integer-float"):
        numbers = np.array(values.tolist()) if values.dtype == object else values
        # Past this, floating point has already merged some ids.
        most = 2 ** (np.finfo(numbers.dtype).nmant + 1) if numbers.dtype.kind == "f" else 2**63 - 1
        with np.errstate(invalid="ignore"):
            bad = ~((numbers % 1 == 0) & (abs(numbers) <= most)).astype(bool)
        if not bad.any():
            return numbers.astype(np.int64)
        example = repr(numbers[bad].tolist()[0])
    else:
        example = " and ".join({type(one): repr(one) for one in values[::-1].tolist()}.values())
    raise InputError(f"The {side} ids must be all whole numbers or all text, not {example}.{hint}")


def as_numbers(ids: Array) -> Array:
    """Distinct ids from a file, as whole numbers if that is plainly what they all are."""
    text = pd.Series(ids, dtype="string")
    if not text.str.fullmatch(_PLAIN_NUMBER).all():
        return ids
    numbers = text.str.replace("[.,]0$", "", regex=True).astype("int64")
    if len(twice := text[numbers.duplicated(keep=False)]):
        same = twice[numbers == numbers[twice.index[0]]].tolist()
        raise InputError(f"The ids {same} may be one id or two. Write each id in one way.")
    return numbers.to_numpy()


class Ids:
    def __init__(self, values: Array, side: str) -> None:
        self.values, self.side = values, side
        self._index = pd.Index(values, dtype=values.dtype)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def text(self) -> bool:
        return bool(self.values.dtype == object)

    def like(self, ids: Any, from_file: bool = False) -> Array:
        """A vector of ids, provided that they are of the kind that these are."""
        asked = checked(ids, self.side)
        if from_file and not self.text:
            asked = as_numbers(asked)
        if len(asked) and (asked.dtype == object) != self.text:
            odd = (one for one in asked.tolist() if not str(one).isdigit())
            kinds = ["whole numbers", "text"][:: -1 if self.text else 1]
            raise InputError(
                f"The model's {self.side} ids are {kinds[0]}, such as {self.values[:1].item()!r}, "
                f"but these are {kinds[1]}, such as {next(odd, asked[:1].item())!r}. Convert them."
            )
        return asked

    def positions(self, ids: Any) -> Array:
        """In the shape of `ids`, with -1 for one that is unknown."""
        # NumPy would turn the numbers in a list that also holds text into text.
        asked = np.asarray(ids, object if isinstance(ids, list | tuple) else None)
        flat = self.like(asked.ravel())
        return self._index.get_indexer(pd.Index(flat, dtype=flat.dtype)).reshape(asked.shape)
