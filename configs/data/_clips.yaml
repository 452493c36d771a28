root: null
sequences: null # all of them; or names, as in [bear,bus]
skip_bad: false # true lists faulty sequences and goes on without them
