# @package _global_
# Masks of whatever moves, with no labels (Papazoglou and Ferrari 2013).
defaults:
  - /flow: fast
  - _self_

task: segment
model: {}
