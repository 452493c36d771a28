"""The accurate flow against OpenCV's DeepFlow."""

from collections.abc import Iterator
from functools import partial

from benchmarks.pairs import compare, large_motion, middlebury
from benchmarks.timing import Options, Row
from vidrec.motion import VariationalFlow


def run(options: Options) -> Iterator[Row]:
    against = partial(compare, flow=VariationalFlow(), peers=["DeepFlow"], options=options)
    if pairs := middlebury(options):
        yield from against("Middlebury, a pair a call", pairs=pairs, batched=False, is_target=True)
        yield from against("Middlebury, in batches of 8", pairs=4 * pairs, is_target=True)
        yield from against("Middlebury, not compiled", pairs=pairs, batched=False, compiled=False)
    yield from against("generated large motion, 320x240", pairs=large_motion(24))
