"""The types that everything is written against, and the adapters for users' objects."""
