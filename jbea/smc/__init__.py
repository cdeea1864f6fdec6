"""A population that is tempered, selected and varied."""
