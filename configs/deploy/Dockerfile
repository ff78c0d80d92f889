# From the repository's root: docker build -f configs/deploy/Dockerfile -t cofferdam:0.1.0 .

# Not the slim variant: this one has the compilers, make and perl that OpenSSL and librdkafka are built with.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    python3 tests/xtask/third_party_notices.py /THIRD-PARTY-NOTICES \
    && cargo build --release --locked --package cofferdam \
    && cp target/release/cofferdam /usr/local/bin/

FROM debian:bookworm-slim
# Debian drops a version once it has a fix, so a pin would break the build. curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 cofferdam \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /var/lib/cofferdam cofferdam \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/cofferdam /var/cache/cofferdam
COPY --from=build /usr/local/bin/cofferdam /usr/local/bin/
COPY LICENSE /usr/share/doc/cofferdam/
COPY --from=build /THIRD-PARTY-NOTICES /usr/share/doc/cofferdam/
ENV COFFERDAM_LISTEN=0.0.0.0:7070
ENV COFFERDAM_DATA_DIR=/var/lib/cofferdam
ENV COFFERDAM_CACHE_DIR=/var/cache/cofferdam
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/cofferdam
EXPOSE 7070
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s CMD ["curl", "-fsS", "http://127.0.0.1:7070/readyz"]
ENTRYPOINT ["cofferdam"]
CMD ["serve"]
