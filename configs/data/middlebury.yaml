# Middlebury's pairs with true flow: other-data and other-gt-flow
defaults: [_clips, _self_]

layout: middlebury
