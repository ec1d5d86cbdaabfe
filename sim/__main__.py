"""The entry point of `python -m sim`."""

from sim.interfaces.cli.app import main

if __name__ == "__main__":
    main()
