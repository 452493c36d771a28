# More colour spaces, scales and measures: tighter boxes, and several times as many
defaults: [selective_search, _self_]

preset: quality
limit: 10000
