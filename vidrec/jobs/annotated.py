"""The files of a data set with their true boxes, checked against their frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor

from vidrec.data.annotations import Annotation, annotate
from vidrec.data.samples import DataSettings, Sample
from vidrec.data.scan import Sampling
from vidrec.errors import InputError
from vidrec.io.reader import VideoReader
from vidrec.jobs.each import Item, spread
from vidrec.jobs.inputs import Inputs
from vidrec.jobs.run import Run
from vidrec.jobs.untrained import item_of, open_all
from vidrec.tasks.proposals import sampled_frames

Choice = TypeVar("Choice")


@dataclass
class Annotated:
    sample: Sample
    item: Item
    annotation: Annotation
    times: Tensor
    duration: float

    def sampled(self, sampling: Sampling) -> list[int]:
        return sampled_frames(self.times, self.duration, sampling)

    def boxed_frames(self, most: int) -> list[int]:
        """Up to so many frames that have a box that is not difficult, evenly spread."""
        truth = self.annotation.truth
        return evenly(truth.frames[~truth.difficult].unique().tolist(), most)


def open_annotated(
    samples: Sequence[Sample], labels: Sequence[str], inputs: Inputs, run: Run
) -> list[Annotated]:
    """Those that are usable. All processes must call this, and all get the same."""

    def opened(sample: Sample) -> Annotated:
        reader = VideoReader(sample.path, threads=1)
        annotation = annotate(sample, labels, reader.times, (reader.height, reader.width))
        item = item_of(reader, sample.path, sample.path.name)
        return Annotated(sample, item, annotation, reader.times, reader.duration)

    files, bad = open_all(opened, inputs.usable(samples), run)
    inputs.reject(bad)
    return files


def evenly(choices: Sequence[Choice], most: int) -> list[Choice]:
    return [choices[place] for place in spread(min(most, len(choices)), len(choices))]


def no_boxes(data: DataSettings, part: str) -> InputError:
    where = {
        "table": "A table gives them in the columns frame,x1,y1,x2,y2; name your own with "
        "data.columns.x1=HEADER.",
        "hmdb": "They are read from boxes.csv in data.root: path,frame,label,x1,y1,x2,y2.",
    }
    hint = where.get(data.layout, "They come with data=voc, jhmdb, table and generated.")
    return InputError(f"No {part} file has a box. {hint}")
