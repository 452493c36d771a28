part: video
