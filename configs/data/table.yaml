# A CSV file of path,label and, where known, split,group,start,end
defaults: [_common, _self_]

layout: table
background: null # the label that means "nothing"; by default, "background"
columns: {path: null, label: null, split: null, group: null, start: null, end: null} # your headers
