# J-HMDB: class folders of videos, <class>_test_split<fold>.txt and, for boxes, boxes.csv
defaults: [_common, _self_]

layout: hmdb
fold: null # 1, 2 or 3; by default 1, or in evaluation the one that was trained on
