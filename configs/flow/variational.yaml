# The accurate choice
part: variational
finest: 0 # the last level to solve: 0 is full size, 1 half
warps: 3 # linearisations at that level
coarse_warps: 4 # and at each coarser one
sharpen: true # try the neighbours' flow at the finest level too
match_side: 400 # blocks are matched on levels whose shorter side is at most this
fill: 10 # pixels into an occlusion that each level fills
smoothness: 0.5
