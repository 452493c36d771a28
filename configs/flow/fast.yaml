# The variational method at half size and with fewer steps
defaults: [variational, _self_]

finest: 1
warps: 1
coarse_warps: 3
sharpen: false
match_side: 100
fill: 4
