part: selective_search
preset: fast
limit: 2000 # the best boxes of each picture; null keeps all
pixels: null # searched at this size: 70,000 if fast, else 190,000; at most model.pixels
seed: 0
