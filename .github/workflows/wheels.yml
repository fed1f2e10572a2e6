name: Wheels and tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The wheel holds no shared library, so it needs no more of the system than llvmlite does.
          - { os: ubuntu-24.04, tag: manylinux_2_28_x86_64 }
          - { os: ubuntu-24.04-arm, tag: manylinux_2_28_aarch64 }
          - { os: windows-2025, tag: win_amd64 }
          - { os: macos-15, tag: macosx_11_0_arm64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install a software adapter and a screen
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y mesa-vulkan-drivers libvulkan1 xvfb xdotool openbox libxcursor1 libxi6 libxrandr2 libxinerama1
      - name: Build the wheel
        run: |
          python -m pip install --upgrade "pip>=25.1" wheel
          python -m pip wheel --no-deps --wheel-dir dist .
          python -m wheel tags --remove --platform-tag ${{ matrix.tag }} dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.tag }}
          path: dist/*.whl
      - name: Test the wheel
        run: |
          python -m pip install dist/*.whl --group test --group docs
          python -m serried doctor
          python -m pytest --numprocesses=logical --dist=loadfile -m "not packaging"
