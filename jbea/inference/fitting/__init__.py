"""Maximum likelihood: the search, its standard errors, profiles and bands."""
