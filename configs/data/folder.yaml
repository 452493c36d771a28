# ROOT/<class>/* or ROOT/{train,val,test}/<class>/*
defaults: [_common, _self_]

layout: folder
background: null # the label that means "nothing"; by default, "background"
frames: true # a folder of pictures inside a class folder is one video
