defaults:
  - _job
  - _self_
  - experiment: null # one that needs no training, in place of ckpt

ckpt: null
input: null # a file, or a folder that is searched to any depth
frames: null # whether a folder of pictures is one video; by default, only where motion is needed
