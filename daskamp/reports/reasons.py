"""A verdict, the reasons that make it, and the wording that they share."""

from dataclasses import dataclass
from typing import Any, Literal

Level = Literal["trust", "note", "caution", "distrust"]
_WORST_FIRST = ("distrust", "caution", "trust", "note")
_HEADLINES = {
    "trust": "You can trust this fit",
    "caution": "Use this fit with care",
    "distrust": "Do not trust this fit",
}
MARKS = {"trust": "Good", "note": "Note", "caution": "Warning", "distrust": "Problem"}


@dataclass(frozen=True)
class Reason:
    """What one check found. A note says what could not be checked, and does not sway a verdict."""

    check: str
    level: Level
    finding: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{MARKS[self.level]}: {self.finding} {self.advice}".rstrip()


@dataclass(frozen=True)
class Verdict:
    """`level` is "trust", "caution" or "distrust": that of the worst reason, which comes first."""

    level: str
    headline: str
    reasons: tuple[Reason, ...]

    @classmethod
    def of(cls, reasons: list[Reason]) -> "Verdict":
        ranked = sorted(reasons, key=lambda reason: _WORST_FIRST.index(reason.level))
        level = ranked[0].level
        partial = level == "trust" and any(reason.check == "unchecked" for reason in reasons)
        return cls(level, "No problem found so far" if partial else _HEADLINES[level], (*ranked,))

    def __str__(self) -> str:
        return "\n".join([f"{self.headline}.", *(f"  {reason}" for reason in self.reasons)])


def percent(share: float) -> str:
    """Never rounded to all or nothing, unless it is."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def listed(numbers: Any, most: int = 6) -> str:
    return ", ".join(map(str, numbers[:most])) + ", ..." * (len(numbers) > most)
