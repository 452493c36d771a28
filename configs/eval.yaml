defaults:
  - _job
  - _cache
  - _self_
  - data: generated

ckpt: null
