"""Files and objects of every kind, read as sheets of named columns."""
