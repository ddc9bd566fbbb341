# One image for the driver, the head and the workers, with or without a GPU.
# From the repository's root: docker build -f deploy/Dockerfile -t boxseek .
FROM python:3.11-slim AS base
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

FROM base AS build
WORKDIR /source
# In one piece, because boxseek/ holds relative links to the folders beside it.
COPY . .
RUN pip wheel --no-deps --wheel-dir /dist . \
 && python -c "import tomllib; \
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > /requirements.txt

FROM base
# In a layer of their own, so that a change to the code does not install torch again.
COPY --from=build /requirements.txt /tmp/requirements.txt
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt
RUN --mount=from=build,source=/dist,target=/dist pip install --no-cache-dir --no-deps /dist/*.whl

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 --create-home boxseek \
 && install -d -o boxseek -g boxseek /runs /home/boxseek/.cache
# A number, so that Kubernetes can enforce runAsNonRoot.
USER 1000
WORKDIR /home/boxseek
# Without this file Ray asks the cloud's metadata address where it runs, even with its stats off.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the GPU's driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
CMD ["boxseek", "--help"]
