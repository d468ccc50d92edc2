"""What the form of a problem says about its solution, with nothing solved."""
