# Any image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
WORKDIR /src
# pip stays in this stage: it installs into an environment that has none.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/tessera
ENV PIP_NO_CACHE_DIR=1 PIP_PYTHON=/opt/tessera/bin/python PIP_CONSTRAINT=/src/constraints.txt

# Dependencies first, so that a change to the source reuses their layer.
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*p["dependencies"], *p["optional-dependencies"]["dra"], sep="\n")' > requirements.txt \
    && /opt/pip/bin/pip install --compile --requirement requirements.txt

COPY LICENSE README.md ./
COPY scheduler scheduler
RUN /opt/pip/bin/pip install --compile --no-deps .

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="Tessera" org.opencontainers.image.licenses="Apache-2.0"
# The official Python images ship the standard library without bytecode, and nothing can be written later.
RUN python3 -c 'import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path("stdlib"), rx=re.compile("/tests?/"), quiet=1)'
COPY --from=build /opt/tessera /opt/tessera
# OpenBLAS would start a thread for each core of the node.
ENV PATH=/opt/tessera/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 10251
ENTRYPOINT ["tessera"]
CMD ["run"]
