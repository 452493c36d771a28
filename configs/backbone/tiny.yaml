# Random weights and no download, for tests and dry runs
part: timm
name: test_resnet.r160_in1k
weights: null
size: 64
summary: auto
