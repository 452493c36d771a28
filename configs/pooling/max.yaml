part: max
