"""The normal distribution, and samplers of densities that are not far from one."""
