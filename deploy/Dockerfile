# One image for the scheduler, the workers and the job, so that their versions agree.
# From daskamp's folder: docker build -f deploy/Dockerfile -t daskamp .
FROM python:3.11-slim

COPY pyproject.toml README.md LICENSE /src/
COPY daskamp /src/daskamp
RUN pip install --no-cache-dir "/src[cluster,remote,images]"
COPY deploy/dask.yaml /etc/dask/dask.yaml

# Any user can write under /tmp, so the image runs as whoever owns the keys and the data.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000:1000
WORKDIR /data
CMD ["daskamp", "--help"]
