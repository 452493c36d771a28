part: colour_grid
cells: 4
