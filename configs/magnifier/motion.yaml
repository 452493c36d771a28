# Linear, on a Laplacian pyramid
part: motion
wavelength: 16 # pixels; finer detail gets less than the full gain
chroma: 0 # the share of the gain that hue and saturation get; above 0 it takes twice as long
