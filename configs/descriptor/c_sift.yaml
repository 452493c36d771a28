# SIFT of the opponent colours divided by the intensity, which ignores its gain
defaults: [sift, _self_]

colour: c
