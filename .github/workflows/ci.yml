name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # The tests install Debian's packages as root and make sandboxes; conda is the runner's own.
    container:
      image: python:3.11-bookworm
      options: --privileged
      volumes:
        - /usr/share/miniconda:/usr/share/miniconda
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: "22"
      - run: PATH="$PATH:/usr/share/miniconda/condabin" .ci/run
