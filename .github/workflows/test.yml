# The tests that need only Rust, a C compiler, git and Node, on each supported platform.
name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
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
      - run: cargo test --locked
      - run: |
          export PATH="$GITHUB_WORKSPACE/target/debug:$PATH"
          npm ci && npm run build -- --command ../target/debug/gateway-install && npm run check && npm test
        working-directory: node
