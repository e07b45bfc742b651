name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: Python ${{ matrix.python }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04]
        # ONNX Runtime and Ray have no build for 3.15, so there the `install` session tests the package.
        python: ["3.12", "3.13"]
        arguments: [--sessions unit loader rtx-1.4 rtx-1.8 fake-8 fake-10 fake-11]
        include:
          - { runner: ubuntu-24.04, python: "3.14", arguments: --tags checks tests }
          # The real libraries under test are for x86-64.
          - { runner: ubuntu-24.04-arm, python: "3.14", arguments: --sessions unit fake-8 fake-10 fake-11 sanitizer }
    env:
      # The default torch brings several GB of CUDA libraries that a runner with no GPU cannot use.
      UV_TORCH_BACKEND: cpu
      PYTHON: ${{ matrix.python }}
      ARGUMENTS: ${{ matrix.arguments }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx install uv
      - run: xargs .ci/run <<< "$ARGUMENTS"

  wheels:
    name: Wheels for ${{ matrix.arch }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run cibuildwheel==4.4.0 --archs ${{ matrix.arch }} --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.arch }}
          path: wheelhouse/*.whl
          if-no-files-found: error
