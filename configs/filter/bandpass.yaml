# A Butterworth band-pass of unit gain
part: bandpass
order: null # 4, or 2 for a slow and narrow band; a higher one is steeper and lags more
