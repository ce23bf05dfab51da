# One image for every service: `docker run kfc serve validator`.
# For a project's jobs, build on it and add that project's toolchain.
FROM debian:bookworm-slim AS base
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3 tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/kfc UV_PYTHON=/usr/bin/python3 UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --locked --no-dev --no-install-project
COPY README.md LICENSE ./
COPY bench bench
COPY cli cli
COPY client client
COPY libs libs
COPY services services
RUN /opt/uv/bin/uv sync --locked --no-dev --no-editable && /opt/kfc/bin/kfcctl doctor --packages >/packages

FROM base
COPY --from=build /packages /usr/share/kfc/packages
RUN apt-get update && xargs -a /usr/share/kfc/packages apt-get install -y --no-install-recommends \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/kfc kfc
COPY --from=build /opt/kfc /opt/kfc
# A link keeps our virtualenv off PATH, where a project's tests would take its Python for theirs.
RUN ln -s /opt/kfc/bin/kfcctl /usr/local/bin/kfcctl
USER 10001:10001
ENV KFC_HOME=/var/lib/kfc
WORKDIR /var/lib/kfc
# tini reaps what builds and guests leave, and passes SIGTERM to kfcctl alone, so that they can finish.
ENTRYPOINT ["tini", "--", "kfcctl"]
CMD ["--help"]
