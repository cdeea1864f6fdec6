"""Where users' objects are adapted to the types of `core`. Nothing else probes an object."""
