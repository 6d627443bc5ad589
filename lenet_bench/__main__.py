"""`python -m lenet_bench` is the command `lenet-bench`."""

from lenet_bench.cli import main

if __name__ == "__main__":
    main()
