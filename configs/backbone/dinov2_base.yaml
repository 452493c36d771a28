# The most accurate choice
part: timm
name: vit_base_patch14_dinov2.lvd142m
weights: default
size: [168, 224]
summary: auto
