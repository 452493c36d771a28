root: null
subset: null # the part to evaluate: test by default; or train, val, all
group: null # a column, or a regular expression on the path, whose matches stay on one side
test_share: 0.2 # where the data has no split
seed: 0 # of the splits that are made
judgements: null # TRECVID judgements, for inferred AP
skip_bad: false # true lists unreadable files and goes on without them
