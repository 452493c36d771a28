cache:
  dir: null # $VIDREC_CACHE, or ~/.cache/vidrec
  limit_gb: 20
