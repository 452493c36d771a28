part: selective_search
preset: fast
limit: 2000 # the best boxes of each picture; null keeps all
seed: 0
