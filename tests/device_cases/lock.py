"""Registration and the view lock, for tests/test_devices.py."""

from tests.helpers import textured_frames
from vidrec import motion
from vidrec.motion.registration import identities


def shaken(n):
    return textured_frames([(0, 0), (2, -1), (-1, 2), (1, 1)], (n + 34, n + 50))


def registered(frames):
    return motion.KeyFrame(frames[0]).register(frames, identities(len(frames), frames.device))


def locked(frames):
    (held,) = motion.ViewLock(motion.HomographyCamera()).stream(frames)
    assert held.state == "steadied"
    return held.steady / 255


CASES = {
    "registration": lambda n: (registered, shaken(n)),
    "view lock": lambda n: (locked, shaken(n)),
}
