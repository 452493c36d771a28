# @package _global_
# Concept detectors from tags alone: a network scores frames, and pooling joins them over time.
defaults:
  - /backbone: dinov2_base
  - /pooling: attention
  - /fusion: frame
  - /reader: decord
  - _self_

task: concepts
model:
  frozen: true # false fine-tunes the backbone
  members: [] # checkpoints of earlier runs to fuse, in place of training a backbone
  sample_rate: 2 # frames scored for each second of video
  min_samples: 4 # frames scored in a short video
  false_alarms: 0.02 # the share of empty validation videos that may get a segment
  head: # frozen only; an SVM uses its folds
    folds: 5 # of cross-validation, where the data has no val part
    l2: [1, 0.1, 0.01] # all are trained, and validation picks one
    lr: 0.05
    batch_size: 128 # videos, over all processes
  finetune:
    lr: null # 1e-4 for networks with batch normalisation, 1e-5 for the others
    head_lr: 0.1
    weight_decay: 0.01
    batch_size: 8 # videos, over all processes
    clips: 4 # drawn from each video at each step
    smallest_crop: 0.75 # of each side
    colour: 0.2
    mirror: false # off, since a tag may depend on left and right
