"""A result as text, a figure or a page, made from its JSON document."""
