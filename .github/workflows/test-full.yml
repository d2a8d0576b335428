# Runs every test each night, with the long variants that test.yml leaves out.
name: Full test
on:
  schedule:
    - cron: "41 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test-full:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The sandbox's network and hosts need root.
      - run: sudo env PYTHON="$(command -v python)" .ci/run test-full
