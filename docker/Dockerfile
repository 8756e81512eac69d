# From the project's root, for the target cpu, gpu or gpu-slim:
#   docker build -f docker/Dockerfile --target gpu -t tensorwire:0.1.0-gpu .

# Debian 12 or Ubuntu 24.04. Each target is built on it, and runs on it.
ARG BASE_IMAGE=debian:12-slim
# Any image with CUDA Toolkit 12.8 or later in /usr/local/cuda-X.Y. Only the libraries that the server
# loads are kept.
ARG CUDA_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04
# Any image with /usr/bin/micromamba.
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2

FROM ${CUDA_IMAGE} AS toolkit
FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS source
COPY --from=micromamba /usr/bin/micromamba /usr/local/bin/
WORKDIR /src
# The packages come first, so that a change to the sources does not install them again.
COPY scripts/lib/packages.sh scripts/lib/
RUN bash -ec 'source scripts/lib/packages.sh; install_packages "${wheel_packages[@]}" unzip'
COPY . .

FROM source AS cpu-files
ARG CMAKE_ARGS
ARG CCACHE_DIR=/var/cache/ccache
ARG XDG_CACHE_HOME=/var/cache/tools
RUN --mount=type=cache,target=/var/cache/ccache --mount=type=cache,target=/var/cache/tools,sharing=locked \
    docker/collect /out

# /usr/local/cuda is a chain of absolute links, which buildah does not follow into a mount.
FROM source AS gpu-files
ARG CMAKE_ARGS
ARG CCACHE_DIR=/var/cache/ccache
ARG XDG_CACHE_HOME=/var/cache/tools
RUN --mount=type=cache,target=/var/cache/ccache --mount=type=cache,target=/var/cache/tools,sharing=locked \
    --mount=type=bind,from=toolkit,source=/usr/local,target=/toolkit \
    docker/collect /out /toolkit/cuda-*.*

FROM ${BASE_IMAGE} AS runtime
LABEL org.opencontainers.image.title=tensorwire \
      org.opencontainers.image.description="A gRPC GPU compute service"
ENV TENSORWIRE_LISTEN=0.0.0.0:50051 \
    TENSORWIRE_METRICS_LISTEN=0.0.0.0:9090
# For Compose. A new volume at this folder takes its owner, so the server can keep a certificate there.
RUN install -d -o 65532 -g 65532 /var/lib/tensorwire
COPY --chmod=755 docker/tensorwire-self-signed /usr/local/bin/
EXPOSE 50051 9090
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s CMD ["tensorwire-ready"]
ENTRYPOINT ["tensorwire-server"]
CMD []

FROM runtime AS cpu
RUN --mount=type=bind,from=cpu-files,source=/out,target=/out /out/install
USER 65532:65532

FROM runtime AS gpu-slim
RUN --mount=type=bind,from=gpu-files,source=/out,target=/out /out/install
# A volume at this folder keeps the kernel cache, which also lets it work under a read-only root.
RUN install -d -o 65532 -g 65532 /var/cache/tensorwire
# Some clusters mount the driver in /usr/local/nvidia. NVIDIA_VISIBLE_DEVICES is left to the runtime:
# set here, it would hand every GPU of a node to a pod that asked for none.
ENV TENSORWIRE_BACKEND=cuda \
    TENSORWIRE_KERNEL_CACHE=/var/cache/tensorwire/kernels \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 65532:65532

FROM gpu-slim AS gpu
COPY --from=gpu-files /out/large /usr/local/cuda/lib64
