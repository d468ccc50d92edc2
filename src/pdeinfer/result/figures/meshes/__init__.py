"""Pictures on a mesh: a plane shape, and a solid's surface and cuts."""
