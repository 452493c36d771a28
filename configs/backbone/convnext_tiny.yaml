# The fast choice
part: timm
name: convnext_tiny.fb_in22k_ft_in1k
weights: default
size: null
summary: auto
