# DAVIS 2016 or 2017 at 480p, with the objects of a frame merged
defaults: [_clips, _self_]

layout: davis
subset: null # val by default; or train, trainval
