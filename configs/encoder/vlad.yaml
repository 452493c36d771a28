part: vlad
words: 256
power: 0.5
norm: l2
intra: false # true first gives each word's entries unit length
