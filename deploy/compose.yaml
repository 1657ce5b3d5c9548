# A scheduler, workers and one job on a single machine. See docs/deploy.md.
name: daskamp

x-common: &common
  image: daskamp
  pull_policy: never  # the scheduler's service builds it
  # Compose mounts each key with its owner and mode, so only that owner can read it.
  user: ${DASKAMP_USER:?set it to the owner of the keys and the data, as UID:GID}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-data: &data
  type: bind
  source: ${DASKAMP_DATA:?set it to the absolute path of the folder of data}
  target: /data
  bind:
    create_host_path: false  # a folder that Docker made would belong to root

services:
  scheduler:
    <<: *common
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      dask scheduler --protocol tls --port 8786
      --no-dashboard --dashboard-address 127.0.0.1:8787
      --tls-ca-file /tls/ca.pem --tls-cert /tls/scheduler.pem --tls-key /tls/scheduler.key
    secrets:
      - {source: ca.pem, target: /tls/ca.pem}
      - {source: scheduler.pem, target: /tls/scheduler.pem}
      - {source: scheduler.key, target: /tls/scheduler.key}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  worker:
    <<: *common
    command: >-
      dask worker tls://scheduler:8786 --nworkers 1 --nthreads 1 --memory-limit 3GiB
      --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /tls/ca.pem --tls-cert /tls/worker.pem --tls-key /tls/worker.key
    secrets:
      - {source: ca.pem, target: /tls/ca.pem}
      - {source: worker.pem, target: /tls/worker.pem}
      - {source: worker.key, target: /tls/worker.key}
    volumes: [*data]
    deploy:
      replicas: ${DASKAMP_WORKERS:-2}
      resources:
        limits:
          memory: 4g  # above --memory-limit, so that dask acts before the kernel does
    depends_on:
      scheduler: {condition: service_healthy}
    restart: unless-stopped

  job:
    <<: *common
    command: >-
      daskamp ${DASKAMP_JOB:-learn data.zarr -n 128 -o model.zarr}
      --scheduler tls://scheduler:8786 --tls /tls
    secrets:
      - {source: ca.pem, target: /tls/ca.pem}
      - {source: client.pem, target: /tls/client.pem}
      - {source: client.key, target: /tls/client.key}
    volumes: [*data]
    depends_on:
      scheduler: {condition: service_healthy}
      worker: {condition: service_started}
    restart: on-failure:3  # the same command resumes an interrupted job

secrets:
  ca.pem: {file: tls/ca.pem}
  scheduler.pem: {file: tls/scheduler.pem}
  scheduler.key: {file: tls/scheduler.key}
  worker.pem: {file: tls/worker.pem}
  worker.key: {file: tls/worker.key}
  client.pem: {file: tls/client.pem}
  client.key: {file: tls/client.key}
