# The ideal band-pass under a window: no delay, and more memory
part: ideal
seconds: null # by default 4 / (high - low), and at least 4 / low
