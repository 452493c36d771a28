part: fisher
words: 256
power: 0.5
norm: l2
threshold: 1.0e-4 # smaller posteriors count as 0
