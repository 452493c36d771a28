# A CSV file of path,label and, where known, split,group,start,end,frame,x1,y1,x2,y2
defaults: [_common, _self_]

layout: table
background: null # the label that means "nothing"; by default, "background"
columns: # your own headers
  {path: null, label: null, split: null, group: null, start: null, end: null,
   frame: null, x1: null, y1: null, x2: null, y2: null}
