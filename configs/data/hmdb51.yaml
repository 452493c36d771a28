# HMDB51: class folders of videos, and <class>_test_split<fold>.txt
defaults: [_common, _self_]

layout: hmdb
fold: null # 1, 2 or 3; by default 1, or in evaluation the one that was trained on
