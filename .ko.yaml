defaultPlatforms: [linux/amd64, linux/arm64]
defaultLdflags:
  - -s -w
  - -X teardown/internal/version.release={{or (index .Env "VERSION") "dev"}}
