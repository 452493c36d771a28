part: lucas_kanade
window: 2 # octaves of blur: a deviation of about 3 pixels for 2, 6.5 for 3
iterations: 4 # at each level but the finest, which needs only one
