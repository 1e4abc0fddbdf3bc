name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The runner has Docker, so the tests start Kafka and Elasticsearch with testcontainers.
      # They need root to capture packets, and to run the chart's pods as another user.
      - name: Lint and test
        run: sudo env CI=true "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" bash .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        variant: [cpu, cuda]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Make room for CUDA
        if: matrix.variant == 'cuda'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Build
        run: docker build --tag cpsnet --build-arg VARIANT=${{ matrix.variant }} .
      - name: Run the demo, confined as the chart confines its pods
        run: docker run --rm --read-only --volume /tmp --cap-drop ALL --network none cpsnet demo
      - name: Check that the CPU image has no CUDA
        if: matrix.variant == 'cpu'
        run: docker run --rm --entrypoint python cpsnet -c 'import torch; assert not torch.version.cuda'
