# Dense SIFT of the intensity
part: sift
colour: grey
cells: [4, 6, 8] # a cell's side in pixels, for each scale
step: 6
contrast: 0.001 # flatter patches are left out
root: true
