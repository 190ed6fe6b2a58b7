"""From the bytes of each kind of file to a frame of cells, indexed by row number."""
