"""Read the entries of a problem into a `Statement`, and refuse what is wrong with them."""
