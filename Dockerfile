# Any image with Rust 1.95, a C compiler and a static C library will do.
ARG BUILD_IMAGE=rust:1.95-bookworm
FROM $BUILD_IMAGE AS build
WORKDIR /penstock

# A static binary needs nothing else in the image. Naming the target keeps the flag off build scripts.
ENV RUSTFLAGS="-C target-feature=+crt-static" CARGO_BUILD_TARGET=host-tuple

# The dependencies first, against empty sources, so that this layer lasts until the manifests change.
COPY Cargo.toml Cargo.lock ./
COPY fuzz/Cargo.toml fuzz/
COPY tests/testbed/Cargo.toml tests/testbed/
RUN mkdir -p src benches/admission tests/on_node tests/testbed/src \
 && touch src/lib.rs tests/testbed/src/lib.rs benches/admission/main.rs tests/on_node/main.rs \
 && echo 'fn main() {}' > src/main.rs \
 && cargo build --profile dist --locked

COPY src src
COPY manifests/examples manifests/examples
# The copied files may be older than the empty ones, and cargo would then not rebuild.
RUN touch src/lib.rs src/main.rs \
 && cargo build --profile dist --locked \
 && cp target/*/dist/penstock /penstock/penstock

FROM scratch
COPY --from=build /penstock/penstock /penstock
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/penstock"]
CMD ["serve"]
