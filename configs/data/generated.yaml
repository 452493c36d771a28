# Videos made on the spot, under data.root or else in the cache
defaults: [_common, _self_]

layout: generated
videos: null # 72 for concepts, 8 for flow and masks
sequences: null # for flow and masks: all of them; or names, as in [scene00,scene03]
