# PASCAL VOC, as pictures with tags and boxes
defaults: [_common, _self_]

layout: voc
