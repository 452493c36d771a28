# Few weights
part: timm
name: efficientnet_b0.ra_in1k
weights: default
size: null
summary: auto
