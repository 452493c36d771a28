import time

import pytest

from vidrec.io.background import in_background


def test_calls_run_in_order_and_never_far_behind():
    done = []
    with in_background(3) as later:
        for number in range(20):
            later(lambda n: (time.sleep(0.002), done.append(n)), number)
            assert len(done) >= number + 1 - 3
    assert done == list(range(20))


def test_an_error_in_the_last_call_reaches_the_caller(tmp_path):
    with pytest.raises(FileNotFoundError), in_background() as later:
        later((tmp_path / "absent/file").write_text, "")
