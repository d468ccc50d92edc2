"""Unknown constants by least squares, for any representation of the fields: search, intervals and misfit."""
