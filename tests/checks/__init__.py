"""The checks that tests/verify.py runs. Each takes whether to run its long form."""
