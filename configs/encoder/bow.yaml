# Bag of words
part: bow
words: 4000
power: 1
norm: l1
