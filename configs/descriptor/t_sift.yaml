# SIFT of R, G and B, which ignores a gain and an offset of each
defaults: [sift, _self_]

colour: t
