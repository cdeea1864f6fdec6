"""The commands. Each imports the parsers that need JAX only when it runs, so `--help` is quick."""
