part: global_shift
