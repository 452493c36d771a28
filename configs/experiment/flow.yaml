# @package _global_
# Optical flow from each frame to the next.
defaults:
  - /flow: variational
  - /camera: none # affine or homography subtracts the camera's motion
  - _self_

task: flow
flo: true # false leaves out the .flo files, which take 8 bytes a pixel
scale: null # pixels a frame that are drawn in full colour; by default, chosen for each video
