import pytest

from tests.boxes.squares import QUICK, make_boxed_videos
from tests.helpers import cli


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """A table of 30 short videos with the boxes of a red or a blue square, or with neither."""
    return make_boxed_videos(tmp_path_factory.mktemp("squares"))


@pytest.fixture(scope="session")
def localizer(squares, tmp_path_factory):
    """The folder of a finished run on `squares`."""
    out = tmp_path_factory.mktemp("localizer")
    cli("train", *QUICK, "data=table", f"data.root={squares}", f"out={out}")
    return out
