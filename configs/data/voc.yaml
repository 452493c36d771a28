# PASCAL VOC, as tagged pictures
defaults: [_common, _self_]

layout: voc
