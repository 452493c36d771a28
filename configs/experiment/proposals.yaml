# @package _global_
# Boxes that may hold an object of any class, with no labels (Uijlings et al. 2013).
defaults:
  - /proposals: selective_search
  - _self_

task: proposals
model:
  pixels: 250000 # larger frames are scaled to this working size
  sample_rate: 2 # frames searched for each second of video
  min_samples: 4 # frames searched in a short video
