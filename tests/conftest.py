import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.helpers import cli, make_colour_videos

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("VIDREC_COMPILE", "never")  # or a result would depend on the tests before it
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

_CUDA = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=_CUDA)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["VIDREC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real():
    if "VIDREC_DATA" not in os.environ:
        pytest.skip("VIDREC_DATA does not name the real data sets")
    return Path(os.environ["VIDREC_DATA"])


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A table of 43 short videos in which a red or a blue square shows for a while, or neither."""
    return make_colour_videos(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def trained(colours, tmp_path_factory):
    """The folder of a finished run on `colours`."""
    out = tmp_path_factory.mktemp("trained")
    cli("train", "backbone=tiny", "data=table", f"data.root={colours}", f"out={out}")
    return out
