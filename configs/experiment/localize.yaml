# @package _global_
# Boxes from proposals that linear SVMs score through FLAIR (Snoek et al., TRECVID 2014).
defaults:
  - /proposals: selective_search
  - /descriptor: t_sift
  - /encoder: fisher_64
  - _self_

task: localize
model:
  concepts_ckpt: null # a concept detector: search only where it fires, and weigh its scores in
  localizer_ckpt: null # an earlier run's localiser, in place of training one
  gate_recall: 0.98 # the share of validation boxes that the concept detector must let pass
  validation_share: 0.15 # of the training files, where the data has no val part
  frames_per_video: null # to train on, at most; by default all videos share 1,000
  sample_rate: 2 # frames searched for each second of video
  min_samples: 4 # frames searched in a short video
  link_overlap: 0.2 # from which boxes of neighbouring samples may join one tube
  min_score: 0.02 # fainter boxes are left out of boxes.csv
  pixels: 250000 # larger frames are scaled to this working size
  pca: 64 # dimensions that the descriptors are reduced to
  pyramid: [1x1, 3x3] # the cells of a box
  surround: 0.25 # four more cells around the box, of this share of its sides
  cost: 3 # of the SVMs
  mining: [0.1, 0.3, 0.6] # the share of the frames that each round searches for hard negatives
  examples: 20000 # boxes that are held for training, as far as they fit in 4 GB
  regression: false # true learns to move boxes onto their objects
  shape_prior: 0.08 # how much a box gains by having the size and proportions of its class
  suppression: 0.35 # a box that overlaps a better one of its class by more is dropped
  keep: 10 # boxes of each class in a frame, at most
