defaults:
  - _job
  - _self_

ckpt: null
input: null # a file, or a folder that is searched to any depth
frames: false # true reads each folder of pictures as one video
