# The command and the npm packages for each platform, with checksums, as the assets of a tag's release.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: rustup update stable && rustup default stable
      - if: runner.os == 'Linux'
        run: pip install cargo-zigbuild ziglang
      - run: scripts/build-release
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: |
          npm --prefix node run split
          cd dist
          package=$(npm pack --silent ../node)
          sha256sum "$package" | cat - ./*.sha256 > SHA256SUMS
          rm ./*.sha256
          gh release create "$GITHUB_REF_NAME" ./*
        env:
          GH_TOKEN: ${{ github.token }}
