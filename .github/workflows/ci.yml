name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    container: python:3.15-trixie # Debian, whose Chromium is not a snap
    timeout-minutes: 60
    env:
      # The corpus of other people's profiles may not be redistributed, so its tests skip here.
      # Every other test that needs no GPU must run.
      CUTLT_NCU_CORPUS: none
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run
