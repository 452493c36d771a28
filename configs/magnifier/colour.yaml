# Linear, on one level of a Gaussian pyramid
part: colour
level: 4 # each one doubles the blur
chroma: 1
