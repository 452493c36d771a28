# @package _global_
# Beats a minute over time, from the colour of skin. This is no medical device.
task: pulse
model:
  method: auto # green, chrom or pos; auto takes the clearest of them
  window: 10 # seconds for each reading; a shorter shot is read whole
  step: 2 # seconds from one reading's start to the next
  region: null # [x1,y1,x2,y2] in pixels: where the skin is; by default it is found
  fps: null # the rate at which slow motion, or a folder of frames, was recorded
