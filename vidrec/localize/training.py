"""Training a localiser: the encoding, first examples, rounds of hard negatives, regression."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from vidrec.encoding import Flair
from vidrec.errors import InputError
from vidrec.learn.svm import solve_dual
from vidrec.localize.examples import Example
from vidrec.localize.localizer import Found, Localizer
from vidrec.localize.pool import Pool, Rows, in_bytes
from vidrec.localize.regression import shifts_between, solve_regression
from vidrec.ops.precision import unmixed

Item = TypeVar("Item")
Progress = Callable[[Sequence[int], str], Iterable[int]]

_DESCRIPTORS, _PICTURES = 150_000, 250  # that the encoding is fitted to
_BLOCK = 48  # pictures between two exchanges among the processes
_POSITIVE_WEIGHT = 3
_POOL_BYTES = 4 << 30


class Crew(Protocol):
    """The processes that train together."""

    rank: int
    count: int

    def gather(self, items: list[Item]) -> list[Item]: ...


class _Alone:
    rank, count = 0, 1

    def gather(self, items: list[Item]) -> list[Item]:
        return items


@torch.no_grad()
def fit_localizer(
    model: Localizer,
    training: Sequence[Example],
    held_out: Sequence[Example] = (),
    crew: Crew | None = None,
    seed: int = 0,
    progress: Progress = lambda numbers, title: numbers,
) -> list[Found]:
    """Fit the model. The sequences may read each example when it is asked for.

    Returns what the model found in ``held_out`` before it learned from those too. Every process
    gives all the examples, and gets the model and the result of one process.
    """
    trainer = _Trainer(model, crew or _Alone(), seed, progress)
    order = torch.randperm(len(training), generator=trainer.random(0), device="cpu").tolist()
    with unmixed(model.weight.device):
        trainer.fit_encoding(training)
        trainer.start(training)
        for number, share in enumerate(model.settings.mining, 1):
            count = math.ceil(share * len(order))
            trainer.mine(training, sorted(order[:count]), f"Hard negatives {number}")
            order = order[count:] + order[:count]
        return trainer.finish(held_out)


class _Trainer:
    def __init__(self, model: Localizer, crew: Crew, seed: int, progress: Progress) -> None:
        self._model, self._crew, self._seed, self._progress = model, crew, seed, progress
        self._device = model.weight.device
        self._room = min(model.settings.examples, max(100, _POOL_BYTES // model.encoding.dim))
        self._scoring, self._regression = Pool(self._device), Pool(self._device)
        self._coefficients = model.weight.new_zeros(0, model.classes)

    def random(self, number: int) -> torch.Generator:
        return torch.Generator().manual_seed((self._seed + 1_000_003 * number) % 2**63)

    def fit_encoding(self, examples: Sequence[Example]) -> None:
        encoding, count = self._model.encoding, min(_PICTURES, len(examples))
        if not count:
            raise InputError("There is no annotated picture to train on.")

        def draw(number: int, example: Example) -> Tensor:
            (vectors,), points = example.features
            each = _DESCRIPTORS // count
            return encoding.draw(vectors, points, example.size, each, self._seed + number).cpu()

        numbers = [place * len(examples) // count for place in range(count)]
        blocks = self._blocks(examples, numbers, "Descriptors", draw)
        rows = torch.cat([each for block in blocks for each in block])
        if len(rows) < 2:
            raise InputError(
                "The training pictures are flat, or smaller than a descriptor's patch."
            )
        encoding.fit(rows.float(), self._seed, self._crew.count > 1)

    def start(self, examples: Sequence[Example]) -> None:
        prior, moments = self._model.shapes, torch.zeros((), dtype=torch.float64, device="cpu")

        def first(number: int, example: Example) -> tuple[Tensor, list[Rows], list[Rows]]:
            shapes = prior.moments(*example.objects(), example.proposals, example.size)
            return shapes.cpu(), *self._first_rows(number, example, self._flair(example))

        for block in self._blocks(examples, range(len(examples)), "First examples", first):
            moments = sum((shapes for shapes, *_ in block), moments)
            self._add([rows for _, *rows in block])
            self._scoring.thin_evenly(2 * self._room // 3)
        if not len(self._scoring):
            raise InputError("The training pictures have no box to learn from.")
        prior.fit(moments)
        self._solve()

    def mine(self, examples: Sequence[Example], numbers: Sequence[int], title: str) -> None:
        def hard(_: int, example: Example) -> Rows:
            model, flair = self._model, self._flair(example)
            scores = flair.scores(example.proposals, model.weight[0], model.bias[0])
            return self._hard_rows(example, flair, scores)

        for block in self._blocks(examples, numbers, title, hard):
            self._scoring.add(block)
            if len(self._scoring) > self._room:
                self._solve()
        self._solve()

    def finish(self, examples: Sequence[Example]) -> list[Found]:
        model, found = self._model, []

        def test(number: int, example: Example) -> tuple[Found, list[Rows], list[Rows]]:
            flair, weight = self._flair(example), model.weight.flatten(0, 1)
            outputs = flair.scores(example.proposals, weight, model.bias.flatten())
            outputs = outputs.unflatten(1, model.bias.shape)
            boxes = Found(
                *(t.cpu() for t in model.select(outputs, example.proposals, example.size))
            )
            if number >= most:
                return boxes, [], []
            scoring, regression = self._first_rows(-1 - number, example, flair)
            return boxes, [*scoring, self._hard_rows(example, flair, outputs[:, 0])], regression

        most = self._room // 50  # pictures whose rows surely fit, as no fit may come between
        self._regress()
        for block in self._blocks(examples, range(len(examples)), "Validation", test):
            found += [boxes for boxes, *_ in block]
            self._add([rows for _, *rows in block])
        if found:
            self._solve()
            self._regress()
        return found

    def _blocks(
        self,
        examples: Sequence[Example],
        numbers: Sequence[int],
        title: str,
        work: Callable[[int, Example], Item],
    ) -> Iterator[list[Item]]:
        """The work's results, in order and in every process, some pictures at a time."""
        crew = self._crew
        mine = iter(self._progress(range(crew.rank, len(numbers), crew.count), title))
        place = next(mine, len(numbers))
        for start in range(0, len(numbers), _BLOCK):
            done = []
            while place < min(start + _BLOCK, len(numbers)):
                number = numbers[place]
                done.append((place, work(number, examples[number].to(self._model.weight))))
                place = next(mine, len(numbers))
            yield [result for _, result in sorted(crew.gather(done), key=lambda pair: pair[0])]

    def _flair(self, example: Example) -> Flair:
        return self._model.flair(example.features, example.size)

    def _first_rows(
        self, number: int, example: Example, flair: Flair
    ) -> tuple[list[Rows], list[Rows]]:
        """For the scores and for the regression."""
        model, random = self._model, self.random(number + 1)
        (objects, positive), labels = example.positives(), example.objects()[1]
        negatives, negative, beside = example.first_negatives(random)
        near, goals, near_labels = example.near_misses(random)
        chosen = [(objects, positive, labels), (negatives, negative, model.classes + beside)]
        if model.settings.regression:
            chosen.append((near, shifts_between(near, goals), near_labels))
        vectors = flair.vectors(torch.cat([boxes for boxes, *_ in chosen]))
        each = vectors.split([len(boxes) for boxes, *_ in chosen])
        rows = [
            _rows(own, targets, kinds, random)
            for own, (_, targets, kinds) in zip(each, chosen, strict=True)
        ]
        scoring, regression = rows[:2], rows[2:]
        if hasattr(model.descriptor, "mirrored") and len(objects):
            width = example.size[1]
            flair = model.flair(model.descriptor.mirrored(example.features, width), example.size)
            x1, y1, x2, y2 = objects.unbind(1)
            vectors = flair.vectors(torch.stack([width - x2, y1, width - x1, y2], 1))
            scoring.append(_rows(vectors, positive, labels, random))
        return scoring, regression

    def _hard_rows(self, example: Example, flair: Flair, scores: Tensor) -> Rows:
        boxes, targets = example.hard_negatives(scores)
        kinds = torch.full((len(boxes),), 2 * self._model.classes, device="cpu")
        return _rows(flair.vectors(boxes), targets, kinds, self.random(0))

    def _add(self, block: Sequence[Any]) -> None:
        self._scoring.add([rows for scoring, _ in block for rows in scoring])
        self._regression.add([rows for _, regression in block for rows in regression])
        self._regression.thin_evenly(self._room // 2)

    def _solve(self) -> None:
        model, pool = self._model, self._scoring
        targets = pool.column("targets")
        start = self._coefficients.new_zeros(targets.shape)
        start[: len(self._coefficients)] = self._coefficients
        cost = model.settings.cost * torch.where(targets == 1, _POSITIVE_WEIGHT, 1)
        coefficients = solve_dual(pool.gram(), targets, cost, start=start)
        model.weight[0], model.bias[0] = pool.combine(coefficients), coefficients.sum(0)
        # The negatives that matter least make room for the next.
        needed = coefficients.abs().amax(1).masked_fill((targets == 1).any(1), torch.inf)
        kept = pool.keep(needed, min(int(needed.count_nonzero()), 3 * self._room // 4))
        self._coefficients = coefficients[kept]

    def _regress(self) -> None:
        model, pool = self._model, self._regression
        if len(pool):
            shifts, labels = pool.column("targets"), pool.column("kinds")
            coefficients = solve_regression(pool.gram(), shifts, labels, model.classes)
            model.weight[1:] = pool.combine(coefficients.flatten(1)).unflatten(0, (4, -1))
            model.bias[1:] = coefficients.sum(0)


def _rows(vectors: Tensor, targets: Tensor, kinds: Tensor, random: torch.Generator) -> Rows:
    draws = torch.rand(len(vectors), generator=random, device="cpu")
    return Rows(*(each.cpu() for each in (*in_bytes(vectors), targets, kinds, draws)))
