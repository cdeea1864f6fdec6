"""One module for each kind of result: its `answer`, the `blocks` of its text, and its figure."""
