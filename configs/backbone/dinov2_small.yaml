# Good for objects, at a third of the cost
part: timm
name: vit_small_patch14_dinov2.lvd142m
weights: default
size: [168, 224]
summary: auto
