# Good for objects, at a third of the cost
part: timm
name: vit_small_patch14_dinov2.lvd142m
weights: default
size: null # 168 x 224 for DINOv2
summary: auto
