# SegTrack 1 or 2, with the objects of a frame merged
defaults: [_clips, _self_]

layout: segtrack
