# Builds and tests the sdist and every wheel, and keeps them as artifacts of the run.
# It publishes nothing. The settings for cibuildwheel are in pyproject.toml.
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    name: Wheels on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15, macos-15-intel]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install cibuildwheel==4.4.0
      # On Windows, setup.py takes the clang-cl that the runner has.
      - name: Build and test the wheels
        run: python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  sdist:
    name: The sdist
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install build twine
      - name: Build the sdist
        run: |
          python -m build --sdist
          twine check --strict dist/*
      - name: Check that the tag names its version
        if: github.ref_type == 'tag'
        run: test -f "dist/pyscalar-${GITHUB_REF_NAME#v}.tar.gz"
      - name: Install it and run its own tests
        run: |
          tar -xf dist/*.tar.gz -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"/pyscalar-*
          python -m pip install '.[test]'
          rm -r pyscalar
          pytest -n auto
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
