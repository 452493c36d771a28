# @package _global_
# Masks of whatever moves, with no labels (Papazoglou and Ferrari 2013).
defaults:
  - /flow: variational
  - _self_

task: segment
model:
  pixels: 102480 # larger frames are scaled to this working size, 427 x 240
  cell: 6 # a superpixel's side, in working pixels; it shrinks for smaller frames
  window: 128 # frames that are labelled together
  least_speed: 0.15 # working pixels a frame; anything slower is still
  threshold: 0.45 # of the location prior; lower it for larger masks
  location: 2.4 # this and the next four weigh the terms of the energy
  colour: 0.6
  features: 3.0 # used only with a backbone
  spatial: 5.0
  temporal: 14.0
  rounds: 4 # of fitting appearance and cutting
  refine: false # true draws outlines to the picture's edges at full size
