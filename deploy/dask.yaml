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
    # Tasks are sized to fit. A worker has nothing to spill, so one that paused would never resume.
    memory: {target: false, spill: false, pause: false}
    http:
      routes: [distributed.http.health]
  nanny:
    pre-spawn-environ:
      # One heap, from which blocks are reused. Fresh pages would slow zarr reads severalfold.
      MALLOC_TRIM_THRESHOLD_: 33554432
      MALLOC_MMAP_THRESHOLD_: 8388608
      MALLOC_ARENA_MAX: 1
