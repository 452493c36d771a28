# KTH actions: class folders of videos, and 00sequences.txt
defaults: [_common, _self_]

layout: kth
