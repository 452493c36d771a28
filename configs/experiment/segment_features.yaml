# @package _global_
# Masks of whatever moves, with self-supervised features to tell the object from its surroundings.
defaults:
  - segment
  - /backbone: dinov2_small
  - _self_

task: segment_features
model:
  refine: true
