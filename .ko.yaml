defaultPlatforms: [linux/amd64, linux/arm64]
defaultFlags: [-buildvcs=auto]
defaultLdflags:
  - -s -w
  - -X teardown/internal/version.release={{or (index .Env "VERSION") "dev"}}
