# The most accurate choice
part: timm
name: vit_base_patch14_dinov2.lvd142m
weights: default
size: null # 168 x 224 for DINOv2
summary: auto
