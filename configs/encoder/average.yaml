# The mean descriptor, for a network's feature maps
part: average
power: 1
norm: l2
