# @package _global_
# Several networks and Fisher vectors, joined by late fusion with weights from validation data.
# Swap a network with backbone@backbones.second=resnet50, or drop it with backbones.second=null.
defaults:
  - concepts_fisher
  - /backbone@backbones.second: convnext_tiny
  - /backbone@backbones.third: dinov2_small
  - _self_

model:
  branches: [networks, encoded]
