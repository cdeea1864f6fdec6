"""Whether a chain is geometrically ergodic."""
