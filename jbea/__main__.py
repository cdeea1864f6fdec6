"""`python -m jbea` is the same as `jbea`."""

from jbea.cli.main import main

if __name__ == "__main__":
    main()
