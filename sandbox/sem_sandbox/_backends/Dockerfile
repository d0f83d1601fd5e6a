# The worker's image, for engines that cannot mount the host's Python environment.
# `sem-tools sandbox build` fills in the arguments so that versions match the host's.
ARG BASE=python:3.11-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 libseccomp2 \
    && rm -rf /var/lib/apt/lists/*

ARG PACKAGES="numpy pandas pyarrow scipy scikit-learn lightgbm rapidfuzz duckdb cloudpickle pyseccomp"
RUN python -m pip install --no-cache-dir ${PACKAGES}

# Otherwise gVisor and Podman would make these writable, and files would outlive a call.
RUN mkdir /tmp/.keep && chmod 755 /tmp /var/tmp

# The worker's own code arrives over standard input, so none is copied in.
USER 65534:65534
