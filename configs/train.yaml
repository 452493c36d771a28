defaults:
  - _job
  - _cache
  - _self_
  - data: generated
  - logger: csv
  - experiment: concepts

seed: 0
trainer:
  max_epochs: null # 30 frozen, 10 fine-tuned
  workers: null # loader processes for fine-tuning: up to 8 beside a GPU, none on a CPU
  gradient_clip_val: null
