part: frame
