"""A periodic signal, and the arithmetic of aliases, harmonics and bands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from vidrec.eulerian.bands import alias

Kind = Literal["motion", "colour", "flicker"]

MAINS = 100.0, 120.0  # hertz: lamps flicker at twice the grid's frequency
_MAINS_DRIFT = 0.1


@dataclass(frozen=True)
class Periodic:
    frequency: float  # hertz
    band: tuple[float, float]  # to magnify it with
    kind: Kind
    strength: float  # decibels: its power over that of the frequencies around, summed over cells
    aliases: list[float]  # faster frequencies that would look the same; the mains' comes first
    place: tuple[float, float]  # (x, y) in pixels
    harmonics: list[float] = field(default_factory=list)  # where its multiples show
    mains: float | None = None  # 100 or 120, if lamps on the grid would show at this frequency


def choose(signals: Iterable[Periodic]) -> Periodic | None:
    """The strongest signal that is not flicker."""
    wanted = (signal for signal in signals if signal.kind != "flicker")
    return max(wanted, key=lambda signal: signal.strength, default=None)


def folded(frequency: float, rate: float) -> float:
    """Where a frequency shows at ``rate`` frames a second."""
    return alias(frequency, frequency, rate)[0]


def mains_behind(frequency: float, rate: float, resolution: float) -> float | None:
    """The flicker of the mains that shows at ``frequency``, if either does."""
    miss, mains = min((abs(folded(mains, rate) - frequency), mains) for mains in MAINS)
    return mains if miss <= _MAINS_DRIFT + resolution / 2 else None


def aliases_of(frequency: float, rate: float, mains: float | None) -> list[float]:
    """The four slowest frequencies above Nyquist that show at ``frequency``, after the mains."""
    aliases = [k * rate + sign * frequency for k in (1, 2) for sign in (-1, 1)]
    if mains is None or mains < rate / 2:
        return aliases
    same = min(aliases, key=lambda alias: abs(alias - mains))
    return [mains, *(a for a in aliases if a != same or abs(a - mains) > rate / 4)]


def is_multiple(frequency: float, base: float, rate: float, resolution: float) -> bool:
    """Whether a harmonic of ``base`` shows at ``frequency``, directly or as an alias."""
    for k in range(2, 16):
        # Aliases of high harmonics lie everywhere, so they would match by chance.
        if k * base > rate / 2 and k > 5:
            break
        wander = 0.01 * frequency if k * base < rate / 2 else 0
        if abs(folded(k * base, rate) - frequency) <= resolution * (0.5 + k / 25) + wander:
            return True
    return False


def is_echo(frequency: float, base: float, rate: float, resolution: float, order: int) -> bool:
    """Whether a signal at ``base``, or its multiples up to ``order``, can show at ``frequency``.

    It does where only every second to fourth frame follows it, as with B-frames or dropped frames.
    """
    traces = [k * base for k in range(2, order + 1)]
    traces += [multiple + rate / n for multiple in [base, *traces[:1]] for n in (2, 3, -3, 4, -4)]
    return any(abs(folded(trace, rate) - frequency) <= 0.6 * resolution for trace in traces)


def band_around(
    frequency: float, reach: float, others: Sequence[float], rate: float, duration: float
) -> tuple[float, float]:
    """A band that stops halfway to any other signal, and that the clip allows."""
    halfway = [(frequency + other) / 2 for other in others]
    low = max(frequency - reach, 2.05 / duration, *(h for h in halfway if h < frequency))
    high = min(frequency + reach, (frequency + 3 * rate / 2) / 4)
    return low, min([high, *(h for h in halfway if h > frequency)])
