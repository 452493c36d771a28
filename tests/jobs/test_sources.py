import logging
from pathlib import Path
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidrec.jobs import sources
from vidrec.jobs.sources import find_inputs, result_names

ROOT = Path("/absent")


def test_names_grow_only_as_far_as_they_must():
    files = ["x/own.v1.mp4", "a/clip.mp4", "b/clip.mp4", "b/clip.avi", "Dog.mp4", "dog.mp4"]
    names = result_names([ROOT / file for file in files], ROOT)
    assert names == ["own.v1", "a_clip", "b_clip_mp4", "b_clip_avi", "Dog_mp4", "dog_mp4_2"]
    assert result_names([ROOT / ".hidden.mp4"], ROOT / ".hidden.mp4") == ["hidden"]


PIECES = st.sampled_from(["a", "A", "a_a", "a_mp4", "a_mp4_2", "é", "e\u0301", "猫" * 80])


@given(
    st.lists(st.tuples(st.lists(PIECES, min_size=1, max_size=3), st.sampled_from(["mp4", "MP4"])))
)
def test_names_never_clash_on_any_file_system(files):
    paths = list({ROOT / f"{'/'.join(pieces)}.{suffix}": None for pieces, suffix in files})
    names = result_names(paths, ROOT)
    assert len({normalize("NFC", name).casefold() for name in names}) == len(paths)
    assert all(0 < len(name.encode()) < 250 and "/" not in name for name in names)


@pytest.fixture
def found(tmp_path, monkeypatch, caplog):
    """Makes files, and gives the inputs among them and the warnings."""
    monkeypatch.setattr(sources, "log", logging.getLogger(__name__))  # whatever a job has set up

    def find(files, frames=True):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        caplog.clear()
        paths = find_inputs(tmp_path, frames)
        return [path.relative_to(tmp_path).as_posix() for path in paths], caplog.text

    return find


def test_only_vidrecs_own_runs_are_passed_over(found):
    theirs = "trainer: {devices: 1}\n"
    ours = theirs + "out: run\nplugins: []\nprogress: true\n"
    files = {"cam/a.mp4": "", "cam/config.yaml": theirs, "run/a.mp4": "", "run/config.yaml": ours}
    paths, warnings = found(files)
    assert paths == ["cam/a.mp4"]
    assert "not read" not in warnings
    assert "not read" in found({"run/done": ""})[1]


def test_a_cover_picture_is_not_a_video(found):
    paths, warnings = found(dict.fromkeys(["a.mp4", "cover.jpg", "frames/0.png"], ""))
    assert paths == ["a.mp4", "frames"]
    assert "cover.jpg" in warnings
    assert "cover.jpg" in found({}, frames=False)[0]
    assert "." in found({"second.jpg": ""})[0]
