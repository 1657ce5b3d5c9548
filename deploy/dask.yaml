# dask's settings for every recipe.
distributed:
  comm:
    # A process that was given no certificate fails, instead of listening in the clear.
    require-encryption: true
    timeouts:
      connect: 10s  # otherwise a dead worker stalls a sweep for 30 s
  # HTTP asks for no certificate and cannot be turned off, so it serves /health alone.
  scheduler:
    http:
      routes: [distributed.http.health]
  worker:
    http:
      routes: [distributed.http.health]
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: null  # trimming the heap slows zarr reads severalfold
