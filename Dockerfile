# docker build -t cpsnet:0.1.0 .
# docker build -t cpsnet:0.1.0-cuda --build-arg VARIANT=cuda .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG VARIANT=cpu
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/cpsnet
RUN pip install --no-cache-dir uv==0.14.0 && python -m venv --without-pip /opt/cpsnet
WORKDIR /source

# As constraints, the lock fixes every version and brings in nothing: no test tools, and
# none of the CUDA wheels that the default build of torch asks for.
COPY pyproject.toml requirements.lock ./
RUN case "${VARIANT}" in \
      cpu) export UV_TORCH_BACKEND=cpu ;; \
      cuda) ;; \
      *) echo "VARIANT is cpu or cuda" >&2; exit 1 ;; \
    esac \
    && uv pip install --requirements pyproject.toml --constraints requirements.lock

COPY . .
RUN uv pip install --no-deps --target /package .

FROM ${BASE}
ARG VARIANT=cpu
# tcpdump's file capability lets a user other than root capture, where the container has NET_RAW.
# With no setuid programs, there is nothing else to gain. Triton needs a C compiler as it runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tcpdump libcap2-bin \
    && if [ "${VARIANT}" = cuda ]; then apt-get install --yes --no-install-recommends gcc libc6-dev; fi \
    && rm -rf /var/lib/apt/lists/* \
    && setcap cap_net_raw=ep /usr/bin/tcpdump \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && groupadd --gid 65532 cpsnet \
    && useradd --uid 65532 --gid 65532 --home-dir /tmp --no-create-home cpsnet

# Two layers, so that a change to our code does not ship torch again.
COPY --from=build /opt/cpsnet /opt/cpsnet
COPY --from=build /package /opt/package

# Only /tmp need be writable.
ENV PATH=/opt/package/bin:/opt/cpsnet/bin:${PATH} \
    PYTHONPATH=/opt/package \
    PYTHONUNBUFFERED=1 \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    TORCHINDUCTOR_CACHE_DIR=/tmp/torch
LABEL org.opencontainers.image.title=cpsnet org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["cpsnet"]
CMD ["--help"]
