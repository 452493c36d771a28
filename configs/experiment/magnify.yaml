# @package _global_
# A copy of a video in which small periodic changes of motion or colour can be seen.
defaults:
  - /magnifier: null # the preset's; colour if the band's signal is one of colour; or else motion
  - /filter: null # bandpass; ideal for colour or a short clip, if 1 GB holds its window
  - /camera: homography
  - _self_

task: magnify
model:
  preset: null # pulse, breathing or vibration: a band, a method and an alpha
  band: null # [low,high] in hertz, or auto; by default the preset's, or else auto
  alpha: null # changes grow 1 + alpha times; by default the preset's, or from 10 to 50
  fps: null # the rate at which slow motion was recorded
  region: null # [x1,y1,x2,y2] in pixels: magnify and measure only this
  mask: null # or a picture, of the frames' size, that is white there
  least_shake: 0.5 # pixels by which the camera must move to be steadied; 0 always steadies
  slowdown: 1 # the result plays so many times more slowly, and then without sound
  side_by_side: false # the input on the left
  crf: 18 # of the H.264 encoder; lower keeps more detail
