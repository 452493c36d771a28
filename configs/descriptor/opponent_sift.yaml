# SIFT of the opponent colours, which ignores a gain and an offset of the intensity
defaults: [sift, _self_]

colour: opponent
