defaults:
  - _job
  - _cache
  - _self_
  - data: generated
  - experiment: null # one that needs no training, in place of ckpt

ckpt: null
