"""A result as text, a figure or a page; saved results, and their comparison with a rerun."""
