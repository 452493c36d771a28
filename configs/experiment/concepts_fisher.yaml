# @package _global_
# Concept detectors without a pretrained network: local descriptors, an encoding and an SVM.
defaults:
  - concepts
  - /descriptor: t_sift
  - /encoder: fisher
  - _self_

descriptors: {} # more, each with its own PCA and words: +descriptor@descriptors.second=c_sift
model:
  branches: [encoded] # backbone= then serves only descriptor=cnn
  encoding:
    size: [240, 320] # height and width, to which frames are scaled
    pca: 80
    pyramid: [1x1, 1x3] # across x down
    coordinates: 0 # the weight of a descriptor's place, appended to it
    mirror: false # true averages each frame with its mirror image, so left and right are one
    samples: 250000 # descriptors to fit the PCA and the words to
  svm:
    kernel: linear # with encoder=bow also intersection, chi2 or exp_chi2
    loss: squared_hinge # or hinge
    costs: [1, 10, 100] # all are trained, and validation picks one
    memory_gb: 4 # half for the Gram matrix; if that does not fit, vectors are streamed
