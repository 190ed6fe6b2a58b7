"""The engines that fit any program, with its discrete sites summed out."""
