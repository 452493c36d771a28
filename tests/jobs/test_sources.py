from pathlib import Path
from unicodedata import normalize

from hypothesis import given
from hypothesis import strategies as st

from vidrec.jobs.sources import result_names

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
