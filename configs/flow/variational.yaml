# The accurate choice
part: variational
finest: 0 # the last level to solve: 0 is full size, 1 half
warps: 3 # linearisations at that level
search_side: 400 # coarser levels with a shorter side of at most this get matching and filling
search_warps: 4 # linearisations at each of those
fill: 10 # pixels into an occlusion that each of them fills
smoothness: 0.5
