# The usual baseline
part: timm
name: resnet50.a1_in1k
weights: default
size: null
summary: auto
