# The variational method at half size and with fewer steps
defaults: [variational, _self_]

finest: 1
warps: 1
search_side: 80
search_warps: 3
fill: 4
