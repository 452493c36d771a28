part: homography
tolerance: 1 # pixels within which flow agrees with the camera
