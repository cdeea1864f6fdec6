"""One module for each kind of result, with `blocks` for its text and `draw` for its figure."""
