# The paper's difference of two first-order low-passes
part: butterworth
