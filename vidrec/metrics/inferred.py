"""TRECVID's inferred AP (xinfAP; Yilmaz, Kanoulas and Aslam 2008)."""

from collections import Counter
from collections.abc import Mapping

# For each pooled shot: its stratum, and 1 if relevant, 0 if not, -1 if it was not judged.
Judgements = Mapping[str, tuple[str, int]]


def inferred_average_precision(
    scores: Mapping[str, float], judgements: Judgements, depth: int = 2000
) -> float:
    """An estimate of one topic's AP from a stratified sample of judgements.

    Shots are ranked by score, ties by name descending. Shots outside the pool take up a rank and
    count nowhere else. ``depth`` is the longest list allowed: 2000 for semantic indexing, 1000 for
    ad-hoc search since 2016.
    """
    pooled = Counter(stratum for stratum, _ in judgements.values())
    judged = Counter(stratum for stratum, relevance in judgements.values() if relevance >= 0)
    relevant = Counter(stratum for stratum, relevance in judgements.values() if relevance > 0)
    estimated_relevant = sum(count * pooled[s] / judged[s] for s, count in relevant.items())
    if not estimated_relevant:
        return 0.0

    seen: Counter[str] = Counter()
    seen_judged: Counter[str] = Counter()
    seen_relevant: Counter[str] = Counter()
    total = 0.0
    ranking = sorted(scores, key=lambda shot: (scores[shot], shot), reverse=True)[:depth]
    for rank, shot in enumerate(ranking, 1):
        if shot not in judgements:
            continue
        stratum, relevance = judgements[shot]
        if relevance > 0:
            above = sum(
                count * (seen_relevant[s] + 1e-5) / (seen_judged[s] + 3e-5)
                for s, count in seen.items()
            )
            total += (1 + above) / rank * pooled[stratum] / judged[stratum]
        seen[stratum] += 1
        seen_judged[stratum] += relevance >= 0
        seen_relevant[stratum] += relevance > 0
    return total / min(estimated_relevant, depth)
