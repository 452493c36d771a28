part: raft
name: raft_large # or raft_small
weights: default # one of torchvision's names, such as C_T_V2, or a .pth file
updates: 12
pixels: 518400 # 540 x 960; larger frames are solved at this size, as memory grows with its square
