# UCF101: class folders of videos, and ucfTrainTestlist
defaults: [_common, _self_]

layout: ucf101
fold: null # 1, 2 or 3; by default 1, or in evaluation the one that was trained on
