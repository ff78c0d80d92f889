# docs/contributing.md lists the variable and the secrets that this needs.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  IMAGE: ${{ vars.IMAGE_REPOSITORY }}
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  tag:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check the tag and the settings
        run: |
          version=$(sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"$/\1/p' Cargo.toml)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml has version $version"
            exit 1
          fi
          if [[ $IMAGE != */* ]]; then
            echo "::error::set the repository variable IMAGE_REPOSITORY to REGISTRY/OWNER/NAME"
            exit 1
          fi

  advisories:
    needs: tag
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo install --locked cargo-deny@0.19.0
      - run: cargo deny --locked check advisories

  install:
    needs: tag
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # Cargo clones the checkout, and needs its history for that.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask install-check -- --target-dir "$RUNNER_TEMP/target"

  # The archive's binary is the image's, so it is built once and needs no newer a glibc than Debian 12's.
  build:
    needs: tag
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build the image
        run: docker build --file configs/deploy/Dockerfile --tag "cofferdam:$ARCH" .
      - name: Try the image
        run: >
          docker run --rm --network none --volume "$PWD:/checkout:ro" --entrypoint /checkout/tests/xtask/smoke-test.sh
          "cofferdam:$ARCH" /usr/local/bin/cofferdam
      - name: Pack the binary and the image
        run: |
          container=$(docker create "cofferdam:$ARCH")
          docker cp "$container:/usr/local/bin/cofferdam" "$RUNNER_TEMP/cofferdam"
          docker cp "$container:/usr/share/doc/cofferdam/THIRD-PARTY-NOTICES" "$RUNNER_TEMP/notices"
          .github/archive.sh "$RUNNER_TEMP/cofferdam" "$RUNNER_TEMP/notices" "$ARCH-unknown-linux-gnu" archives
          docker save --output "image-$ARCH.tar" "cofferdam:$ARCH"
      - name: Try the archive
        run: |
          tar --extract --file archives/*.tar.gz --directory "$RUNNER_TEMP"
          tests/xtask/smoke-test.sh "$RUNNER_TEMP"/cofferdam-*/cofferdam
      - uses: actions/upload-artifact@v7
        with:
          name: archive-${{ matrix.arch }}
          path: archives
          if-no-files-found: error
      - uses: actions/upload-artifact@v7
        with:
          name: image-${{ matrix.arch }}
          path: image-${{ matrix.arch }}.tar
          if-no-files-found: error
          retention-days: 7

  # The two jobs that can publish run none of the project's code, nor its dependencies'.
  image:
    needs: [advisories, install, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions: {}
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: image-*
          merge-multiple: true
      - name: Push one image for both architectures
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login --username "$REGISTRY_USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
          name="$IMAGE:${GITHUB_REF_NAME#v}"
          for arch in x86_64 aarch64; do
            docker load --input "image-$arch.tar"
            docker tag "cofferdam:$arch" "$name-$arch"
            docker push "$name-$arch"
          done
          docker buildx imagetools create --tag "$name" "$name-x86_64" "$name-aarch64"

  release:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: archive-*
          merge-multiple: true
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum --check ./*.sha256
          flags=(--verify-tag --generate-notes --notes "The image is $IMAGE:${GITHUB_REF_NAME#v}.")
          if [[ $GITHUB_REF_NAME == *-* ]]; then
            flags+=(--prerelease)
          fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" ./*.tar.gz ./*.sha256
