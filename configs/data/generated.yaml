# Videos made on the spot, under data.root or else in the cache
defaults: [_common, _self_]

layout: generated
videos: 72
