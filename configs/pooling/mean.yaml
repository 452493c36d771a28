part: mean
