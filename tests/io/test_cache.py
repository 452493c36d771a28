import os

import torch

from vidrec.io.cache import Cache
from vidrec.io.files import fingerprint, stamp


def test_a_damaged_entry_is_a_miss(tmp_path):
    cache = Cache(tmp_path)
    cache.put("kind", ["key"], torch.arange(3))
    assert cache.get("kind", ["key"]).tolist() == [0, 1, 2]
    assert cache.get("kind", ["other"]) is None
    path = cache.path("kind", ["key"], ".pt")
    path.write_bytes(path.read_bytes()[:100])
    assert cache.get("kind", ["key"]) is None


def test_the_limit_drops_what_was_used_longest_ago_and_none_of_the_users_files(tmp_path):
    (tmp_path / "kind").mkdir()
    (tmp_path / "kind/holiday.mp4").write_bytes(bytes(10_000))
    cache = Cache(tmp_path, limit_gb=3500e-9)

    def entry(key):
        return cache.file("kind", key, ".mp4", lambda path: path.write_bytes(bytes(1000)))

    paths = [entry(key) for key in range(3)]
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    entry(0)
    paths.append(entry(3))
    assert [path.exists() for path in paths] == [True, False, True, True]
    assert (tmp_path / "kind/holiday.mp4").exists()


def test_a_stamp_follows_edits_and_a_fingerprint_follows_copies(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    first.write_bytes(b"one")
    second.write_bytes(b"one")
    before = stamp(first)
    assert fingerprint(first) == fingerprint(second)
    first.write_bytes(b"two")
    os.utime(first, (1, 1))
    assert stamp(first) != before
    assert fingerprint(first) != fingerprint(second)
