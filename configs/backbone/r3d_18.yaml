# A backbone of clips: torchvision's 3-D ResNet, trained on Kinetics-400
part: torchvision_video
name: r3d_18
weights: default
size: null
clip_length: 16
clip_rate: 15
