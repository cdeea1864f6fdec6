"""One module for each question that an ensemble can answer."""
