# @package _global_
# The same localiser over a network's feature maps, with box regression.
defaults:
  - localize
  - /backbone: dinov2_small
  - override /descriptor: cnn
  - override /encoder: average
  - _self_

model:
  pca: 192
  regression: true
