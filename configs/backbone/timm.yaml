# Any timm model: backbone=timm backbone.name=NAME
part: timm
name: resnet18.a1_in1k
weights: default
size: null
summary: auto
