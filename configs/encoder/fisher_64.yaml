# Fewer words, for boxes: the cost goes to more cells, which say more about where an object ends
defaults: [fisher, _self_]

words: 64
