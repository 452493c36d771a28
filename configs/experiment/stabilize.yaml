# @package _global_
# A copy of a video without the camera's shake.
defaults:
  - /flow: fast
  - /camera: affine
  - _self_

task: stabilize
model:
  smoothing: 0.5 # seconds over which the camera's path is smoothed; null locks the view
  zoom: 1.05 # enlarges the picture, to hide its moving border
