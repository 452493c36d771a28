# On a Riesz pyramid: larger motion with less noise, and slower
part: phase
blur: 1.25 # over which phases are averaged, in pixels of each level
