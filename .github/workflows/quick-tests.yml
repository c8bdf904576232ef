# NOT YET RUN. The project has only been tested on Linux, so expect the first runs on Windows and macOS to find faults.
# .ci/run is the full check. This runs the README's test command on the three systems that hosts run on.
name: Quick tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      # With CI set, a test that lacks a program fails where it would skip. Only .ci/run installs them all.
      - run: env -u CI python run.py test
