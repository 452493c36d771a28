# The feature maps of the experiment's backbone
part: maps
backbone: ${oc.select:backbone,null}
size: 448 # pictures are scaled to this square, unless backbone.size is set
