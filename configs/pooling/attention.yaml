part: attention
sharpness: 1.0 # 0 is the mean, and a large value the maximum
