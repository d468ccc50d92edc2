"""Where a problem is posed: the `Domain`, its boundaries, and the shapes that implement it."""
