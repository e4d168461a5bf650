# Any image with Rust 1.95, a C compiler and a static C library will do.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
FROM $BUILD_IMAGE AS build
WORKDIR /penstock

# A static binary needs nothing else in the image. Naming the target keeps the flag off build scripts.
ENV RUSTFLAGS="-C target-feature=+crt-static" CARGO_BUILD_TARGET=host-tuple

# Cargo needs the source of every target that a manifest names, so the whole repository is copied.
COPY . .
# The cache keeps the compiled dependencies. penstock itself is always compiled, since a cache that has served another
# checkout may look newer than these files.
RUN --mount=type=cache,id=penstock-target,target=/penstock/target \
    touch src/lib.rs src/main.rs \
 && cargo build --profile dist --locked \
 && cp target/*/dist/penstock /penstock/penstock

FROM scratch
COPY --from=build /penstock/penstock /penstock
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/penstock"]
CMD ["serve"]
