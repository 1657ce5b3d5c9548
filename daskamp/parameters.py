"""Parameters of priors and channels: each is given, or left as None to be learned."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from daskamp.errors import InputError


@dataclass(frozen=True, eq=False)
class Parametric:
    """An immutable set of parameters that remembers which of them came from the data."""

    parameters: ClassVar[tuple[str, ...]] = ()
    learned: frozenset[str] = field(default=frozenset(), kw_only=True, repr=False)

    def learns(self, name: str) -> bool:
        return name in self.learned or getattr(self, name, 0) is None

    def with_estimates(self, **estimates: Any) -> Self:
        """A copy in which the parameters that were not given take these values."""
        taken = {name: value for name, value in estimates.items() if self.learns(name)}
        return replace(self, **taken, learned=self.learned.union(taken))

    def as_given(self) -> Self:
        """A copy that has forgotten what it learned."""
        if not self.learned:
            return self
        return replace(self, **dict.fromkeys(self.learned), learned=frozenset())

    def frozen(self) -> Self:
        """A copy that takes what it learned as given."""
        return replace(self, learned=frozenset()) if self.learned else self

    def _require(self, name: str, rule: str, holds: Any = np.isfinite) -> None:
        given = getattr(self, name)
        if given is None or name in self.learned:
            return
        value = np.asarray(given)
        kinds = "iufc" if holds is np.isfinite else "iuf"
        if value.dtype.kind not in kinds or not np.all(np.isfinite(value) & holds(value)):
            raise InputError(f"{type(self).__name__}: {name} must be {rule}, not {given!r}.")

    def _known(self, name: str) -> Any:
        value = getattr(self, name)
        if value is None:
            raise InputError(f"{type(self).__name__}: {name} has been neither given nor learned.")
        return value
